"""Small platform files, for tests to vary."""

from platforms.random_platforms import document, element

from rankscope.platform.load import ClusterOptions, load_platform

FIRST_LINE = 4  # of the content that ``document`` wraps


def cluster(*children, **changes):
    plain = {"id": "c", "prefix": "n", "suffix": "", "radical": "0-3", "speed": "1Gf"}
    links = {"bw": "125MBps", "lat": "50us"}
    return element("cluster", *children, **(plain | links | changes))


def zone(routing, *lines, name="z"):
    return "\n".join([f'<zone id="{name}" routing="{routing}">', *lines, "</zone>"])


def host(name, **more):
    return element("host", **({"id": name, "speed": "1Gf"} | more))


def link(name, **more):
    return element("link", **({"id": name, "bandwidth": "1GBps"} | more))


def route(source, destination, *links, tag="route", **more):
    crossed = [element("link_ctn", id=name) for name in links]
    return element(tag, *crossed, src=source, dst=destination, **more)


def write(folder, *lines):
    path = folder / "platform.xml"
    path.write_text(document(*lines))
    return path


def load(folder, *lines, **options):
    return load_platform(write(folder, *lines), 1, ClusterOptions(**options))


def names_on_route(platform, source, destination):
    ends = platform.host_index(source), platform.host_index(destination)
    return [platform.link(link_id).name for link_id in platform.route(*ends)]
