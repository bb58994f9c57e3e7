"""Write the dashboards: `python grafana/generate.py`."""

import json
import re
from itertools import count
from pathlib import Path
from string import ascii_uppercase
from typing import NamedTuple

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as model

FOLDER = Path(__file__).with_name("dashboards")
SOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")
CHOSEN = 'job=~"$job",model=~"$model",instance=~"$instance"'


class Panel(NamedTuple):
    kind: str
    title: str
    description: str
    queries: dict[str, str]
    """Legend to PromQL. `scoped` adds the filters, and each legend begins with the model's name."""
    unit: str = "none"
    width: int = 12
    decimals: int | None = None
    dashed: tuple[str, ...] = ()


def scoped(expression: str) -> str:
    """Filter each metric by the dashboard's variables."""
    return re.sub(
        r"((?:slotstream|process)_\w+)(?:\{(.*?)\})?",
        lambda found: f"{found[1]}{{{','.join(filter(None, [CHOSEN, found[2]]))}}}",
        expression,
    )


def rate(counter: str, by: str = "instance") -> str:
    return f"sum by (model, {by}) (rate({counter}[$__rate_interval]))"


def percentile(share: float, histogram: str, by: str = "instance") -> str:
    return (
        f"histogram_quantile({share}, {rate(f'slotstream_{histogram}_duration_seconds_bucket', f'le, {by}')})"
    )


def share_of_texts(kind: str) -> str:
    return " / ".join(rate(f"slotstream_query_texts_{part}total", "job") for part in (f"{kind}_", ""))


def figure(
    title: str, description: str, query: str, unit: str = "none", decimals: int | None = None
) -> Panel:
    return Panel("stat", title, description, {"{{instance}}": query}, unit, width=4, decimals=decimals)


MODEL = [
    figure(
        "Reservoir F1",
        "The served model on texts that no model has learned.",
        "slotstream_reservoir_f1",
        decimals=1,
    ),
    figure(
        "Live F1",
        "The served model on the newest texts, before learning them.",
        "slotstream_live_f1",
        decimals=1,
    ),
    figure("Refused in a row", "Above zero, publishing is held.", "slotstream_refusals_in_a_row"),
    figure("Served version", "The checkpoint that answers queries.", "slotstream_served_version"),
    figure(
        "Version age",
        "It grows while the stream is quiet, too.",
        "time() - slotstream_served_since_timestamp_seconds",
        "s",
    ),
    figure(
        "Time saved (estimate)",
        "Each batch at the cost of the last retrain, less the time really spent.",
        "slotstream_estimated_saved_seconds",
        "s",
    ),
    Panel(
        "timeseries",
        "Reservoir F1 and the ε line",
        "A retrain starts when an update's whole 95% interval is below the ε line.",
        {
            "F1": "slotstream_reservoir_f1",
            "interval, low": "slotstream_reservoir_f1_low",
            "interval, high": "slotstream_reservoir_f1_high",
            "reference": "slotstream_reference_f1",
            "ε line": "slotstream_reference_f1 - slotstream_epsilon",
        },
        width=16,
        dashed=("interval, low", "interval, high", "ε line"),
    ),
    Panel(
        "bargauge",
        "Worst slots",
        "F1 on the reservoir, of the slots that have 20 spans there.",
        {"{{slot}}": "sort(slotstream_slot_f1)"},
        width=8,
        decimals=1,
    ),
    Panel(
        "timeseries",
        "Live F1",
        "Drift and bad labels show here before they show on the reservoir.",
        {"live F1": "slotstream_live_f1", "ε line": "slotstream_reference_f1 - slotstream_epsilon"},
        dashed=("ε line",),
    ),
    Panel(
        "timeseries",
        "Intent accuracy",
        "The served model on the reservoir, and on the newest texts before learning them.",
        {
            "reservoir": "slotstream_reservoir_intent_accuracy",
            "live": "slotstream_live_intent_accuracy",
            "ε line": "slotstream_reference_intent_accuracy - slotstream_epsilon",
        },
        dashed=("ε line",),
    ),
    Panel(
        "timeseries",
        "Suspects",
        "Events that are held back. `slotstream suspects` says why.",
        {"suspects": "slotstream_suspects"},
        "short",
    ),
    Panel(
        "timeseries",
        "Decisions by reason",
        "What the policy decided after each update and each retrain.",
        {"{{kind}}: {{reason}}": f"60 * {rate('slotstream_decisions_total', 'kind, reason')} > 0"},
        "opm",
    ),
    Panel(
        "timeseries",
        "Queries out of scope or unsure",
        "Shares of the texts that were asked about. They show drift before any label arrives.",
        {"out of scope": share_of_texts("out_of_scope"), "unsure": share_of_texts("unsure")},
        "percentunit",
        width=24,
    ),
]

PIPELINE = [
    figure("Healthy", "0 while /healthz fails.", "slotstream_healthy", "bool_yes_no"),
    figure("Retraining", "Whether a full retrain is running.", "slotstream_retraining", "bool_yes_no"),
    figure("Examples", "Stored examples, held-out ones included.", "slotstream_examples", "short"),
    figure("Held out", "Examples kept out of training.", "slotstream_held_out_examples", "short"),
    figure(
        "Mean retrain",
        "Over the time range shown.",
        "increase(slotstream_retrain_duration_seconds_sum[$__range])"
        " / increase(slotstream_retrain_duration_seconds_count[$__range])",
        "s",
    ),
    figure("Disk free", "On the state folder's disk.", "slotstream_disk_free_bytes", "bytes"),
    Panel(
        "timeseries",
        "Throughput",
        "Events read, by what became of them.",
        {"{{outcome}}": rate("slotstream_events_total", "outcome")},
        "ops",
    ),
    Panel(
        "timeseries",
        "Lag",
        "Events in the source not yet read.",
        {"{{instance}}": "slotstream_lag_events"},
        "short",
    ),
    Panel(
        "timeseries",
        "Latency by stage",
        "Time that a batch spends in each stage.",
        {f"{{{{stage}}}} p{n}": percentile(n / 100, "stage", "stage") for n in (50, 99)},
        "s",
    ),
    Panel(
        "timeseries",
        "Rejections by reason",
        "Empty when nothing is rejected. `slotstream status` names the newest.",
        {"{{reason}}": f"{rate('slotstream_rejections_total', 'reason')} > 0"},
        "ops",
    ),
    Panel(
        "timeseries",
        "Query rate",
        "Requests to /v1/tag and /model/parse by status code, and the texts in them.",
        {
            "{{code}}": rate("slotstream_queries_total", "code"),
            "texts": rate("slotstream_query_texts_total", "job"),
        },
        "ops",
    ),
    Panel(
        "timeseries",
        "Query latency",
        "From a request's arrival to its answer.",
        {f"{{{{instance}}}} p{n}": percentile(n / 100, "query") for n in (50, 99)},
        "s",
    ),
    Panel(
        "timeseries",
        "Memory",
        "Resident memory, without the retrain subprocess.",
        {"{{instance}}": "process_resident_memory_bytes"},
        "bytes",
    ),
    Panel(
        "timeseries",
        "Disk",
        "The store, the checkpoints and the encoder.",
        {"{{instance}}": "slotstream_state_bytes"},
        "bytes",
    ),
]


def build_panel(panel: Panel, number: int):
    is_graph = panel.kind == "timeseries"
    if is_graph:
        legend = common.VizLegendOptions().show_legend(True).display_mode(styles.LegendDisplayMode.LIST)
        built = timeseries.Panel().legend(legend.placement(styles.LegendPlacement.BOTTOM))
        built.tooltip(common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI))
        for name in panel.dashed:
            built.override_by_regexp(
                f"/: {name}$/",
                [model.DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [6, 6]})],
            )
    else:
        built = stat.Panel() if panel.kind == "stat" else bargauge.Panel().min(0).max(100)
        built.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        # Grafana's own thresholds would paint any value over 80 red.
        built.color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("blue"))
        if panel.kind == "bargauge":
            built.orientation(styles.VizOrientation.HORIZONTAL).display_mode(styles.BarGaugeDisplayMode.BASIC)
    built.id(number).title(panel.title).description(panel.description).unit(panel.unit).datasource(SOURCE)
    built.span(panel.width).height(4 if panel.kind == "stat" else 9)
    if panel.decimals is not None:
        built.decimals(panel.decimals)
    for letter, (name, query) in zip(ascii_uppercase, panel.queries.items(), strict=False):
        target = prometheus.Dataquery().ref_id(letter).expr(scoped(query)).datasource(SOURCE)
        target.legend_format("{{model}}: " + name)
        built.with_target(target.range() if is_graph else target.instant())
    return built


def variable(label: str, selector: str):
    return (
        dashboard.QueryVariable(label)
        .label(label.title())
        .datasource(SOURCE)
        .query(f"label_values(slotstream_examples{selector}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .multi(True)
        .include_all(True)
    )


def build(name: str, panels: list[Panel]) -> str:
    started = 'sum(increase(slotstream_decisions_total{kind="retrain"}[1m])) by (model, reason) > 0'
    retrains = (
        dashboard.AnnotationQuery().name("Retrains").datasource(SOURCE).enable(True).icon_color("orange")
    )
    board = (
        dashboard.Dashboard(f"slotstream: {name}")
        .uid(f"slotstream-{name}")
        .tags(["slotstream"])
        .readonly()
        .refresh("10s")
        .time("now-1h", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(
            dashboard.DashboardLink("Dashboards")
            .type(model.DashboardLinkType.DASHBOARDS)
            .tags(["slotstream"])
        )
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(variable("job", ""))
        .with_variable(variable("model", '{job=~"$job"}'))
        .with_variable(variable("instance", '{job=~"$job",model=~"$model"}'))
        .annotation(
            retrains.expr(scoped(started)).step("15s").title_format("Retrain of {{model}}: {{reason}}")
        )
    )
    for panel in map(build_panel, panels, count(1)):
        board.with_panel(panel)
    return json.dumps(board.build(), cls=JSONEncoder, indent=2, sort_keys=True, ensure_ascii=False) + "\n"


def dashboards() -> dict[Path, str]:
    return {
        FOLDER / f"{name}.json": build(name, panels)
        for name, panels in (("model", MODEL), ("pipeline", PIPELINE))
    }


if __name__ == "__main__":
    for path, content in dashboards().items():
        path.write_text(content, encoding="utf-8")
