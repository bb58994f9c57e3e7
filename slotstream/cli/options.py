"""Options that several commands share, and the rule for where a setting comes from."""

import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from slotstream.cli.help import Option
from slotstream.cli.lookup import find

if TYPE_CHECKING:
    from slotstream.api import Client
    from slotstream.broker import Topic

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def option(flag: str, *names: str, **details: Any) -> Decorator:
    return click.option(flag, *names, cls=Option, **details)


def setting(flag: str, *names: str, **details: Any) -> Decorator:
    """An option that a SLOTSTREAM_* variable or the --config file can also give."""
    return option(flag, *names, envvar=f"SLOTSTREAM_{_key(flag).upper()}", **details)


def secret(flag: str, meaning: str, **details: Any) -> Decorator:
    advice = f"Prefer SLOTSTREAM_{_key(flag).upper()}: other users can see a command line."
    # With its default shown, --help would print the one from --config.
    return setting(flag, show_default=False, help=f"{meaning} {advice}", **details)


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _key(flag: str) -> str:
    return flag.partition("/")[0].removeprefix("--").replace("-", "_")


def _settings_of(command: click.Command) -> dict[str, str]:
    return {_key(param.opts[0]): param.name for param in command.params if param.envvar and param.name}


def _load_config(ctx: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    try:
        values = {_key(key): value for key, value in tomllib.loads(path.read_text("utf-8-sig")).items()}
    except ValueError as error:
        raise click.BadParameter(f"{path} is not TOML in UTF-8: {error}") from error
    from slotstream.cli import COMMANDS

    # One file can serve every command, so a key is unknown only if none of them has it.
    if unknown := values.keys() - {key for name in COMMANDS.values() for key in _settings_of(find(name))}:
        raise click.BadParameter(f"{path} has unknown settings: {', '.join(sorted(unknown))}")
    if nested := [key for key, value in values.items() if isinstance(value, dict | list)]:
        raise click.BadParameter(f"{path}: {nested[0]} takes a single value")
    # As text, a value meets the same checks as a flag.
    ctx.default_map = {
        name: str(values[key]) for key, name in _settings_of(ctx.command).items() if key in values
    }


config: Decorator = setting(
    "--config",
    type=_FILE,
    is_eager=True,
    expose_value=False,
    callback=_load_config,
    help="A TOML file of settings, named as the flags are.",
)
state: Decorator = setting(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The folder that holds the examples and checkpoints.",
)
state_or_url: Decorator = together(
    setting("--state", type=click.Path(file_okay=False, path_type=Path), help="The state folder to read."),
    setting("--url", help="Ask a running daemon or replica instead."),
    secret("--token", "That server's bearer token."),
)
state_or_follow: Decorator = together(
    setting("--state", type=click.Path(file_okay=False, path_type=Path), help="A state folder to follow."),
    setting("--follow", metavar="LOCATION", help="Follow what a daemon publishes there instead."),
)
as_json: Decorator = option("--json", "as_json", is_flag=True, help="Print JSON.")


def _slot_names(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for names in given for name in names.split(","))


asking: Decorator = together(
    option(
        "--expects",
        metavar="SLOTS",
        multiple=True,
        callback=_slot_names,
        help="The slots that the assistant has just asked for, separated by commas.",
    ),
    option("--top", type=click.IntRange(0), default=0, show_default=False, help="Rank this many intents."),
    option("--text-field", metavar="NAME", default="text", help="Where a JSON message has its text."),
)
_LOGIN = "Kafka's TLS and SASL"
_login = partial(setting, section=_LOGIN)
kafka: Decorator = together(
    setting("--bootstrap-servers", metavar="HOST:PORT", help="Kafka brokers, separated by commas."),
    setting("--topic", metavar="NAME", help="The Kafka topic."),
    setting("--schema-registry", metavar="URL", help="The schema registry, for a topic of Avro."),
    _login(
        "--security-protocol",
        metavar="NAME",
        type=click.Choice(["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"], case_sensitive=False),
        help="PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL.  "
        "[default: SASL_SSL with a user name, SSL with a certificate, else PLAINTEXT]",
    ),
    _login(
        "--sasl-mechanism",
        metavar="NAME",
        type=click.Choice(["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], case_sensitive=False),
        default="PLAIN",
        help="PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.",
    ),
    _login("--sasl-username", metavar="NAME", help="The user to log in as."),
    secret("--sasl-password", "That user's password.", section=_LOGIN),
    _login("--ssl-cafile", type=_FILE, help="Authorities to trust, as PEM.  [default: the system's]"),
    _login("--ssl-certfile", type=_FILE, help="Our certificate, for mutual TLS."),
    _login("--ssl-keyfile", type=_FILE, help="Its key, if that is in a file of its own."),
    secret("--ssl-password", "The password of that key.", section=_LOGIN),
    _login("--schema-registry-username", metavar="NAME", help="The user or API key for the registry."),
    secret("--schema-registry-password", "Its password or secret.", section=_LOGIN),
)


def take_topic(chosen: dict[str, Any]) -> "Topic | None":
    """Remove the `kafka` options from a command's arguments."""
    servers, name = chosen.pop("bootstrap_servers"), chosen.pop("topic")
    security = {
        key: chosen.pop(key) for key in list(chosen) if key.startswith(("security_", "sasl_", "ssl_"))
    }
    url, *login = (chosen.pop(f"schema_registry{part}") for part in ("", "_username", "_password"))
    if bool(servers) != bool(name):
        raise click.UsageError("--bootstrap-servers and --topic go together")
    if not name:
        return None
    from slotstream.broker import Security, Topic
    from slotstream.registry import Registry

    access = Security(**security)
    registry = Registry(url, login[0], login[1], access.tls(also_public=True)) if url else None
    return Topic(servers, name, access, registry)


def either(**given: Any) -> Any:
    """One of two settings that exclude each other. A flag beats a variable, and a variable beats the file."""
    ranks = [ParameterSource.DEFAULT_MAP, ParameterSource.ENVIRONMENT, ParameterSource.COMMANDLINE]
    source_of = click.get_current_context().get_parameter_source
    ranked = {name: ranks.index(source_of(name) or ranks[0]) for name, value in given.items() if value}
    winners = [name for name, rank in ranked.items() if rank == max(ranked.values())]
    if len(winners) != 1:
        raise click.UsageError(f"give either --{' or --'.join(given)}")
    return given[winners[0]]


def folder_or_client(state: Path | None, url: str | None, token: str | None) -> "Path | Client":
    if isinstance(target := either(state=state, url=url), Path):
        return target
    from slotstream.api import Client

    return Client(target, token)
