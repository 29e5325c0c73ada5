"""Spark's description of a stream's source, as a label."""

import re
from functools import lru_cache

from lakeflow_exporter._labels import cut

# A path can hold a password or a signature, and an option a key. The hash of a Java object changes at each start.
_LEFT_OUT = re.compile(
    r"""(?<=://) [^/@\s:]+ : [^@\s]+ @
      | (?<=://) (?<!abfs://) (?<!abfss://) (?<!wasb://) (?<!wasbs://) [^/@\s]+ @   # in Azure that is a container
      | \? [^\]\s]* = [^\]\s]*
      | (?<![\w./-]) [\w.-]* (?: password | secret | token | key | sig ) [\w.-]* \s* = \s* [^,;\]]*
      | @ [0-9a-f]{1,8} (?![\w.-])""",
    re.IGNORECASE | re.VERBOSE,
)
_TYPES = {
    "kafka": "kafka",
    "kinesis": "kinesis",
    "cloudfiles": "auto_loader",
    "delta": "delta",
    "pubsub": "pubsub",
    "eventhubs": "event_hubs",
    "pulsar": "pulsar",
    "filestream": "files",
    "ratestream": "rate",
}


def source_name(description: str) -> str:
    return _without_secrets(cut(description))


@lru_cache(maxsize=1024)
def _without_secrets(description: str) -> str:
    return _LEFT_OUT.sub("", description)


def source_type(description: str) -> str:
    kind = description.partition("[")[0].lower()
    return next((name for sign, name in _TYPES.items() if sign in kind), "other")
