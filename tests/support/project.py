import json
import shutil
import textwrap
import uuid
from contextlib import contextmanager

from click.testing import CliRunner
from confluent_kafka import Producer

from rowknit import Client
from rowknit.cli.main import cli
from rowknit.config.load import load
from rowknit.ingest.job import ingest_stream
from rowknit.io.cassandra import Keyspace
from rowknit.io.kafka import Topics
from rowknit.io.kafka_access import client_settings
from rowknit.odm.job import OdmJob
from rowknit.ops.prepare import prepared
from rowknit.ops.run import run


class Project:
    """A project with a name of its own. In its text and its topics, `@` stands for that name."""

    def __init__(self, folder, ports, text, registry=None, name=None):
        self.registry = f", schema_registry: '{registry.url}'" if registry else ""
        self.name = name or f"t{uuid.uuid4().hex[:8]}"
        self.file, self.ports = folder / self.name / "rowknit.yaml", ports
        self.file.parent.mkdir()
        self.configure(text)

    def configure(self, text):
        kafka = f"kafka: {{bootstrap_servers: '127.0.0.1:{self.ports[0]}'{self.registry}}}"
        servers = f"{kafka}\ncassandra: {{port: {self.ports[1]}}}"
        self.file.write_text(f"name: @\n{servers}\n{textwrap.dedent(text)}".replace("@", self.name))
        self.config = load(self.file)

    def topic(self, name):
        return name.replace("@", self.name)

    def send(self, topic, *values, **options):
        self.send_all([{"topic": topic, "value": value, **options} for value in values])

    def send_all(self, messages):
        """Takes the arguments of `produce`, with dicts as JSON. Returns the offset of each message."""
        topics, offsets = Topics(self.config), {}
        for topic in {self.topic(message["topic"]) for message in messages}:
            topics.create(topic, {"max.message.bytes": "10000000"})
        settings = {"message.max.bytes": 10_000_000, "enable.idempotence": True}
        producer = Producer(client_settings(self.config) | settings)
        for index, message in enumerate(messages):
            message = {"partition": 0, **message, "topic": self.topic(message["topic"])}
            message |= {part: json.dumps(message[part]) for part in ("key", "value") if type(message.get(part)) is dict}
            producer.produce(**message, on_delivery=lambda _, sent, index=index: offsets.update({index: sent.offset()}))
        assert producer.flush(30) == 0
        assert all(offset >= 0 for offset in offsets.values())
        return [offsets[index] for index in range(len(messages))]

    def run(self, *jobs, lanes=("daily", "realtime")):
        return run(self.config, jobs or ("ingest", "odm"), lanes, once=True)

    @contextmanager
    def streaming(self, lanes=("daily", "realtime")):
        """Starts the queries once, and gives a function that waits until they have done all that is there."""
        for feed in self.config.feeds():
            Topics(self.config).create(feed.options.topic, {})
        with prepared(self.config) as (project, rules):
            streams = [ingest_stream(project, lane) for lane in lanes] + list(map(OdmJob(project, rules).stream, lanes))
            queries = [stream.start(once=False) for stream in streams]
            try:
                yield lambda: [query.processAllAvailable() for query in queries for _ in range(2)]
            finally:
                for query in queries:
                    query.stop()

    def sql(self, query):
        return [json.loads(line) for line in self.command("sql", query, "--json").splitlines()]

    def command(self, *arguments):
        """A verb, in this process. Its errors are raised."""
        arguments = [self.topic(str(argument)) for argument in arguments]
        result = CliRunner().invoke(cli, [*arguments, "-c", str(self.file)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def facts(self, *arguments):
        return json.loads(self.command(*arguments, "--json"))

    def rejects(self):
        found = [json.loads(line) for line in self.command("rejects", "--json").splitlines()]
        return sorted(found, key=lambda reject: (reject["topic"], reject["partition"], reject["offset"]))

    def get(self, customer):
        with Client(self.file) as client:
            return client.get(customer)

    def cql(self, query):
        with Keyspace(self.config) as keyspace:
            return keyspace.execute(self.topic(query))

    def checkpoints(self, pattern="*"):
        return list((self.file.parent / "data" / "checkpoints").glob(pattern))

    def forget_checkpoints(self, pattern="*"):
        assert self.checkpoints(pattern)
        for checkpoint in self.checkpoints(pattern):
            shutil.rmtree(checkpoint)
