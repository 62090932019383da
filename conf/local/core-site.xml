<configuration>
  <property><name>fs.defaultFS</name><value>hdfs://127.0.0.1:$port</value></property>
  <property><name>dfs.replication</name><value>1</value></property>
</configuration>
