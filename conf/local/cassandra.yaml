cluster_name: rowknit
listen_address: 127.0.0.1
rpc_address: 127.0.0.1
native_transport_port: $port
storage_port: $storage_port
seed_provider:
  - class_name: org.apache.cassandra.locator.SimpleSeedProvider
    parameters: [{seeds: "127.0.0.1:$storage_port"}]
partitioner: org.apache.cassandra.dht.Murmur3Partitioner
endpoint_snitch: SimpleSnitch
num_tokens: 1
initial_token: 0
commitlog_sync: $sync
auto_snapshot: false
# A laptop under load stalls for longer than a server does.
read_request_timeout: 20000ms
write_request_timeout: 20000ms
range_request_timeout: 30000ms
