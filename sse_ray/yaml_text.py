"""YAML that people write, with each fault put in one line."""

from typing import Any

import yaml


class _UniqueKeys:
    """PyYAML would keep the last of two equal keys, and drop the other without a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise ValueError(f"line {key.start_mark.line + 1}: {key.value} is given twice; join the two")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)  # type: ignore[misc]


def parse_yaml(text: str | bytes, loader: type = yaml.SafeLoader) -> Any:
    try:
        return yaml.load(text, type("Loader", (_UniqueKeys, loader), {}))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except yaml.MarkedYAMLError as error:
        where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ValueError(where + ", ".join(filter(None, (error.context, error.problem)))) from None
    except yaml.YAMLError as error:
        raise ValueError(f"{error}; save it as UTF-8") from None
