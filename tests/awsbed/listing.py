"""Filters and paging as EC2's listings do them."""

from fnmatch import fnmatchcase

from tests.awsbed.wire import Refusal

# EC2 may return fewer items than asked for. Short pages make every caller that ignores NextToken fail.
PAGE_SIZES = {"Subnets": 2, "SecurityGroups": 2, "Images": 3, "Reservations": 50, "InstanceStatuses": 50}
MAX_FILTER_VALUES = 200


def page(parameters, key, items):
    if "MaxResults" in parameters and (named := [name for name in parameters if name.endswith("Ids")]):
        raise Refusal("InvalidParameterCombination", f"{named[0]} cannot be used with MaxResults")
    start = int(parameters.get("NextToken", 0))
    size = min(parameters.get("MaxResults", 1000), PAGE_SIZES.get(key, 1000))
    more = {"NextToken": str(start + size)} if start + size < len(items) else {}
    return {key: items[start : start + size], **more}


def filtered(parameters, items, fields):
    """`fields` maps each supported filter's name to a function from an item to its values."""
    wanted = parameters.get("Filters", [])
    if sum(len(each["Values"]) for each in wanted) > MAX_FILTER_VALUES:
        raise Refusal("FilterLimitExceeded", f"The maximum number of filter values is {MAX_FILTER_VALUES}")
    for each in wanted:
        values_of = _field(each["Name"], fields)
        items = [item for item in items if _any_match(values_of(item), each["Values"])]
    return list(items)


def tags_of(item):
    return {tag["Key"]: tag["Value"] for tag in item.get("Tags", [])}


def as_tags(tags):
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def _any_match(values, patterns):
    globs = [pattern for pattern in patterns if "*" in pattern or "?" in pattern]
    return any(value in patterns or any(fnmatchcase(value, glob) for glob in globs) for value in values)


def _field(name, fields):
    if name == "tag-key":
        return tags_of
    if name.startswith("tag:"):
        return lambda item: [value for key, value in tags_of(item).items() if key == name[4:]]
    if name not in fields:
        raise Refusal("InvalidParameterValue", f"The filter '{name}' is invalid")
    return fields[name]
