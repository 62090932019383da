from deltalake import DeltaTable

WEB = """
    events:
      "@.web*":
        tables:
          facts:
            fields: {user_id: string, guests: int, user: "struct<platform:string>",
                     experiment: "map<string,array<int>>"}
            steps:
              - filter: user_id != 'robot'
              - explode: {exp: experiment}
              - explode: {var: exp.value}
              - require: var.value > 0
              - convert:
                  fields: {user_id: string, platform: string, variation: string, instance: int}
                  map: {platform: user.platform, variation: exp.key, instance: var.value}
"""


def event(user, **experiment):
    return {"user_id": user, "user": {"device_type": "phone", "platform": "ios"}, "experiment": experiment}


def table(project, name):
    """As delta-rs, which has none of Spark's code, reads it."""
    return DeltaTable(project.file.parent / "data" / project.topic(name))


def stored(project, name):
    return table(project, name).to_pyarrow_table().to_pylist()


def places(project, name):
    return sorted((row["metadata"]["partition"], row["metadata"]["offset"]) for row in stored(project, name))
