"""The AsyncAPI description of the topics."""

from typing import Any

from pydantic.json_schema import JsonSchemaMode, models_json_schema

from crackwatch.survey.payloads import TOPICS


def description() -> dict[str, Any]:
    modes: dict[bool, JsonSchemaMode] = {True: "validation", False: "serialization"}
    references, schemas = models_json_schema(
        [(topic.payload, modes[topic.to_device]) for topic in TOPICS.values()],
        ref_template="#/components/schemas/{model}",
    )
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "crackwatch", "version": "1", "description": "The topics of a crackwatch agent."},
        "defaultContentType": "application/json",
        "channels": {
            name: {
                "address": f"crackwatch/{{device}}/{name}",
                "summary": topic.summary,
                "parameters": {"device": {"description": "The agent's device setting"}},
                "messages": {name: {"payload": references[topic.payload, modes[topic.to_device]]}},
            }
            for name, topic in TOPICS.items()
        },
        "operations": {
            name: {
                "action": "receive" if topic.to_device else "send",
                "channel": {"$ref": f"#/channels/{name}"},
                "bindings": {"mqtt": {"qos": topic.qos, "retain": topic.retained}},
            }
            for name, topic in TOPICS.items()
        },
        "components": {"schemas": schemas["$defs"]},
    }
