"""The machine that a trace is replayed on: hosts, links and the routes between them.

``load.load_platform`` makes one from SimGrid XML or a preset, and
``placement.place_ranks`` puts ranks on its hosts.
"""
