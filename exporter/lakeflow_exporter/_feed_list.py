"""The bundled feeds, and which of all feeds a workspace runs."""

from lakeflow_exporter._collectors import Selection
from lakeflow_exporter._config import WorkspaceConfig
from lakeflow_exporter._errors import UsageError
from lakeflow_exporter._feeds.base import BundledFeed
from lakeflow_exporter._feeds.event_history import EventHistoryFeed
from lakeflow_exporter._feeds.events import EventsFeed
from lakeflow_exporter._feeds.jobs import JobsFeed
from lakeflow_exporter._feeds.pipelines import PipelineSettingsFeed, PipelinesFeed
from lakeflow_exporter._feeds.queries import QueriesFeed
from lakeflow_exporter._feeds.run_history import RunHistoryFeed
from lakeflow_exporter._feeds.runs import RunsFeed
from lakeflow_exporter._feeds.streams import StreamsFeed
from lakeflow_exporter._plugin import Feed
from lakeflow_exporter._sql.cost import CostFeed
from lakeflow_exporter._sql.fleet import FleetFeed, LineageFeed
from lakeflow_exporter._sql.log_tables import EventTableFeed, QueryTableFeed

# In the order of a single pass. History comes first, as it finds what began before counting did.
BUNDLED_FEEDS: tuple[type[BundledFeed], ...] = (
    *(JobsFeed, RunHistoryFeed, RunsFeed),
    *(PipelinesFeed, PipelineSettingsFeed, EventHistoryFeed, EventsFeed, QueriesFeed, StreamsFeed),
    *(EventTableFeed, QueryTableFeed, CostFeed, LineageFeed, FleetFeed),
)


def feeds_for(selection: Selection, settings: WorkspaceConfig) -> list[type[Feed]]:
    """The feeds that some collector wants and the workspace is set up for, and those that they need."""
    available: dict[str, type[Feed]] = {feed.name: feed for feed in BUNDLED_FEEDS}
    for feed in selection.own_feeds:
        if available.setdefault(feed.name, feed) is not feed:
            raise UsageError(f"two feeds are named {feed.name}: turn off the collector that brings one")
    not_set_up = {feed.name for feed in BUNDLED_FEEDS if not feed.applies_to(settings)}
    wanted: set[str] = set()
    waiting = selection.wanted_feeds
    while waiting := waiting - wanted - not_set_up:
        name = waiting.pop()
        if name not in available:
            raise UsageError(f"a collector wants the feed {name}, but none brings it: pass it to Collector(feeds=)")
        wanted.add(name)
        waiting |= {*getattr(available[name], "needs", ()), *(f.name for f in BUNDLED_FEEDS if f.complements == name)}
    return [feed for name, feed in available.items() if name in wanted]
