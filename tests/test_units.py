import pytest

from rankscope import units
from rankscope.errors import InputError


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (units.parse_time, "50us", 50e-6),
        (units.parse_time, "1.5e-3", 1.5e-3),
        (units.parse_time, " 2 m", 120),
        (units.parse_bandwidth, "100Gbps", 12.5e9),
        (units.parse_bandwidth, "1KiBps", 1024),
        (units.parse_bandwidth, "1.25E8Bps", 125e6),
        (units.parse_speed, "2gigaflops", 2e9),
        (units.parse_speed, "1Ef", 1e18),
        (units.parse_size, "64kB", 64e3),
    ],
)
def test_quantities(parse, text, value):
    assert parse(text) == pytest.approx(value)


@pytest.mark.parametrize(
    "text", ["1KBps", "fast", "-1Bps", "1e999Bps", "nan", "1,5GBps"]
)
def test_bad_bandwidths_are_refused(text):
    with pytest.raises(InputError, match="bandwidth"):
        units.parse_bandwidth(text)


def test_formats():
    assert units.format_time(0.000218797) == "218.8 us"
    assert units.format_time(460.3048) == "460.3 s"
    assert units.format_bandwidth(12.5e9) == "100 Gbps"
