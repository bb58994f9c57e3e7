"""Importing this loads all that a daemon with the linear tagger does before it opens its folder."""

import gc
from pathlib import Path

import consumer.commands.consume
import consumer.daemon
import consumer.sources.kafka  # noqa: F401
from slotstream import taggers

taggers.warm_up(taggers.create(taggers.Recipe().changed({"tagger": "linear"}), Path(), 0))
gc.freeze()
