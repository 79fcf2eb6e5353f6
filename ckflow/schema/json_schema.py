"""The JSON Schema of each file format, made from the struct that states the format.

To add a key to a format, add a field to its struct. A field without a default is required. Two annotations cover
what a type cannot say: `written_as` and `NOT_WRITTEN`. A struct may also set the class variable `exactly_one_of`
to some of its keys, or `allows_other_keys` to True.

`python -m ckflow.schema.json_schema FORMAT` prints a schema.
"""

import pkgutil
from typing import Annotated, Any

import msgspec
from msgspec import inspect

#: The struct that states each format. They are named as text because their modules import this one.
FORMATS = {
    "program": "ckflow.schema.program_file:ProgramFile",
    "package": "ckflow.schema.package:Package",
    "experiment": "ckflow.schema.experiment_file:ExperimentFile",
    "settings": "ckflow.schema.settings:SettingsFile",
    "target": "ckflow.schema.target:Target",
    "point": "ckflow.schema.point:Point",
}
Schema = dict[str, Any]


def written_as(annotation: Any) -> msgspec.Meta:
    """An annotation for a field whose form in a file differs from the type in which ckflow holds it."""
    return msgspec.Meta(extra={"written_as": annotation})


#: An annotation for a field that ckflow fills in, and that a file cannot give.
NOT_WRITTEN = msgspec.Meta(extra={"not_written": True})
NOT_EMPTY = msgspec.Meta(min_length=1)
Name = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z_]\w*$", description="a name of letters, digits and _")]
#: A number may be in quotes, and 1.50 is read as text to keep its spelling.
_PositiveText = Annotated[str, msgspec.Meta(pattern=r"^(?=.*[1-9])\d{1,7}(\.\d+)?$")]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e7)]
WrittenPositive = Annotated[Positive | _PositiveText, msgspec.Meta(description="a positive number")]
#: A list whose items become text, so that numbers need no quotes.
WrittenWords = Annotated[list[bool | int | float | str], NOT_EMPTY]

_JSON_TYPES = {
    inspect.DictType: "object",
    inspect.ListType: "array",
    inspect.VarTupleType: "array",
    inspect.StrType: "string",
    inspect.IntType: "integer",
    inspect.FloatType: "number",
    inspect.BoolType: "boolean",
    inspect.NoneType: "null",
}
_TYPE_ORDER = list(dict.fromkeys(_JSON_TYPES.values()))
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum", "pattern": "pattern"}


def json_schema(kind: str) -> Schema:
    """The JSON Schema of one of the FORMATS.

    msgspec's own schemas use `anyOf` for a union, which hides from an error message the key that is wrong.
    """
    struct = pkgutil.resolve_name(FORMATS[kind])
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"ckflow {kind}"}
    return heading | _schema(inspect.type_info(struct))


def written_types(struct: type[msgspec.Struct]) -> dict[str, Any]:
    """The type given to `written_as`, for each field of a struct that has one."""
    types = {}
    for field in msgspec.structs.fields(struct):
        for annotation in getattr(field.type, "__metadata__", ()):
            if annotation.extra and "written_as" in annotation.extra:
                types[field.name] = annotation.extra["written_as"]
    return types


def _extra(info: inspect.Type) -> dict[str, Any]:
    if isinstance(info, inspect.Metadata) and info.extra:
        return info.extra
    return {}


def _schema(info: inspect.Type) -> Schema:
    if "written_as" in _extra(info):
        return _schema(inspect.type_info(_extra(info)["written_as"]))
    match info:
        case inspect.Metadata():
            return _schema(info.type) | (info.extra_json_schema or {})
        case inspect.AnyType():
            return {}
        case inspect.LiteralType():
            return {"enum": list(info.values)}
        case inspect.StructType():
            return _struct_schema(info)
        case inspect.UnionType():
            return _union_schema(info)
        case inspect.TupleType():
            size = len(info.item_types)
            items = [_schema(item) for item in info.item_types]
            return {"type": "array", "prefixItems": items, "minItems": size, "maxItems": size}
    return _plain_schema(info)


def _plain_schema(info: inspect.Type) -> Schema:
    schema: Schema = {"type": _JSON_TYPES[type(info)]}
    length = {"string": "Length", "array": "Items", "object": "Properties"}.get(schema["type"])
    keywords = _BOUNDS | {"min_length": f"min{length}", "max_length": f"max{length}"}
    for attribute, keyword in keywords.items():
        if getattr(info, attribute, None) is not None:
            schema[keyword] = getattr(info, attribute)
    if isinstance(info, inspect.ListType | inspect.VarTupleType):
        schema["items"] = _schema(info.item_type)
    if isinstance(info, inspect.DictType):
        schema["additionalProperties"] = _schema(info.value_type)
        names = _schema(info.key_type)
        del names["type"]
        if names:
            schema["propertyNames"] = names
    return schema


def _union_schema(info: inspect.UnionType) -> Schema:
    """One schema for all the members. That is sound because each keyword applies to one JSON type only."""
    # None stands for a key that is left out.
    members = [_schema(member) for member in info.types if not isinstance(member, inspect.NoneType)]
    if len(members) == 1:
        return members[0]
    merged: Schema = {}
    for member in members:
        merged |= member
    types = {member["type"] for member in members}
    if "number" in types:
        types.discard("integer")
    return merged | {"type": sorted(types, key=_TYPE_ORDER.index)}


def _struct_schema(info: inspect.StructType) -> Schema:
    fields = [field for field in info.fields if "not_written" not in _extra(field.type)]
    schema: Schema = {"type": "object", "properties": {field.name: _schema(field.type) for field in fields}}
    required = [field.name for field in fields if field.required]
    if required:
        schema["required"] = required
    if not getattr(info.cls, "allows_other_keys", False):
        schema["additionalProperties"] = False
    keys = getattr(info.cls, "exactly_one_of", ())
    if keys:
        schema["oneOf"] = [{"required": [key]} for key in keys]
        schema["description"] = f"one of {', '.join(keys[:-1])} and {keys[-1]}"
        if len(keys) == 2:
            schema["description"] = f"either {keys[0]} or {keys[1]}"
    return schema


if __name__ == "__main__":
    import argparse
    import json

    parser = argparse.ArgumentParser(description="Print the JSON Schema of a format.")
    parser.add_argument("format", choices=FORMATS)
    print(json.dumps(json_schema(parser.parse_args().format), indent=2))
