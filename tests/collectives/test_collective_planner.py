"""Options, rules, fallbacks, users' algorithms, and the shape of what is planned."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankscope import InputError, replay
from rankscope.collectives import algorithm
from rankscope.collectives.checking import Case, rounds
from rankscope.collectives.planner import Planner
from rankscope.collectives.registry import find
from rankscope.collectives.rules import Rules, load_rules
from rankscope.collectives.selectors import open_mpi_rules
from rankscope.trace.action import WAIT
from rankscope.trace.collective import OPERATIONS, Collective


def choice(options, operation, ranks, size, per_host=1):
    call = Collective(operation, 0, size, size, recv_counts=(size,) * ranks)
    hosts = [rank // per_host for rank in range(ranks)]
    return Planner(options).choice(call, 0, hosts)


def pairs(operation, name, hosts, root=0, **options):
    case = Case(operation, tuple(hosts), 1000, root=root)
    messages = rounds(name, case, options).messages
    return [(message.sender, message.receiver) for message in messages]


@pytest.mark.parametrize(
    ("selector", "operation", "ranks", "size", "expected"),
    [
        ("smpi2010", "alltoall", 13, 199, "bruck"),
        ("smpi2010", "alltoall", 12, 199, "basic_linear"),
        ("smpi2010", "alltoall", 13, 200, "basic_linear"),
        ("smpi2010", "alltoall", 13, 3000, "ring"),
        ("smpi2010", "bcast", 5, 1, "nary_tree"),
        ("smpi2010", "barrier", 5, 0, "nary_tree"),
        ("mpich", "bcast", 9, 12287, "binomial_tree"),
        ("mpich", "bcast", 8, 1 << 20, "binomial_tree"),
        ("mpich", "bcast", 10, 12288, "scatter_rdb_allgather"),
        ("mpich", "bcast", 9, 12288, "scatter_LR_allgather"),
        ("mpich", "bcast", 10, 524288, "scatter_LR_allgather"),
        ("mpich", "reduce", 10, 2047, "binomial"),
        ("mpich", "reduce", 10, 2048, "scatter_gather"),
        ("mpich", "reduce", 5000, 4095, "binomial"),
        ("mpich", "allreduce", 10, 2048, "rdb"),
        ("mpich", "allreduce", 10, 2049, "rab_rdb"),
        ("mpich", "alltoall", 7, 32768, "ring"),
        ("ompi", "bcast", 64, 1, "mvapich2_knomial_intra_node"),
        ("ompi", "bcast", 300, 20000, "ompi_split_bintree"),
        ("ompi", "reduce", 4096, 16, "ompi_in_order_binary"),
        ("default", "alltoall", 64, 262144, "pair"),
    ],
)
def test_what_selectors_pick(selector, operation, ranks, size, expected):
    assert choice({"smpi/coll-selector": selector}, operation, ranks, size) == expected


@pytest.mark.parametrize("operation", OPERATIONS)
def test_open_mpis_table_names_only_algorithms(operation):
    for row in open_mpi_rules(operation).tables[operation].values():
        for _, name in row:
            assert name == "default" or not find(operation, name).is_selector


def test_a_root_that_gathers_in_place_chooses_as_the_others_do():
    planner = Planner({"smpi/gather": "ompi"})
    root = planner.choice(Collective("gather", 0, 0, 2000), 0, range(4))
    assert root == planner.choice(Collective("gather", 0, 2000, 0), 1, range(4))


def test_open_mpi_s_own_way_with_short_vectors_is_no_fallback():
    planner = Planner({"smpi/coll-selector": "ompi"})
    assert (
        planner.choice(Collective("allreduce", 0, 1, 1, 8), 0, range(4)) == "redbcast"
    )
    assert planner.fallbacks == []


def test_a_fallback_is_stated_once_in_the_result(tmp_path):
    trace = tmp_path / "trace.txt"
    trace.write_text("".join(f"{rank} alltoall 600000 600000\n" for rank in range(6)))
    result = replay(trace)
    assert result.algorithms == {"alltoall": ["ring"]}
    assert result.warnings == [
        "alltoall pair needs a power-of-two rank count, so ring ran instead on 6 ranks"
    ]
    assert (
        result.rank_finish == replay(trace, cfg={"smpi/alltoall": "ring"}).rank_finish
    )


def test_the_nary_tree_follows_its_arity_and_its_root():
    tree = pairs("bcast", "nary_tree", range(6), 4, **{"smpi/nary-tree-arity": "3"})
    assert sorted(tree) == [(4, 0), (4, 1), (4, 5), (5, 2), (5, 3)]
    assert len(rounds("nary_tree", Case("barrier", (0,) * 21, 0)).messages) == 40


@pytest.mark.parametrize("operation", ["bcast", "reduce"])
@pytest.mark.parametrize("root", range(7))
def test_mpich_crosses_the_network_once_for_each_other_host(operation, root):
    hosts = [5, 2, 5, 9, 2, 2, 5]
    messages = pairs(operation, "mpich", hosts, root)
    assert len(messages) == 6
    assert sum(hosts[sender] != hosts[receiver] for sender, receiver in messages) == 2


def test_only_leaders_cross_the_network_in_a_two_level_allreduce():
    hosts = [rank % 4 for rank in range(14)]
    messages = pairs("allreduce", "mpich", hosts)
    assert {a for a, b in messages if hosts[a] != hosts[b]} == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"smpi/bcast": "NTSX"}, "Did you mean 'NTS"),
        ({"smpi/bcast": "arrival_scatter"}, "'arrival_scatter' is not modelled"),
        ({"smpi/coll-selector": "impi"}, "'impi' is not modelled"),
        ({"smpi/coll-selector": "openmpi"}, "Did you mean 'ompi'"),
        ({"smpi/nary-tree-arity": "0"}, "from 1 up"),
        ({"smpi/nary-tree-arity": "2.5"}, "from 1 up"),
        ({"smpi/coll-rules": "missing.rules"}, "cannot read the rules file"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Planner(options)


STORED_RULES = """\
rankscope rules 1
# as tune writes it, and as people then edit it
allreduce 4: - 1K rdb 2048 lr 1M -
allreduce 9: -
"""


@pytest.mark.parametrize(
    "text",
    [
        STORED_RULES,
        "\ufeff" + STORED_RULES.replace("\n", "\r\n").replace(" ", "\t")[:-2],
    ],
    ids=["clean", "windows"],
)
def test_rules_decide_what_they_cover(tmp_path, text):
    (tmp_path / "rules").write_bytes(text.encode())
    options = {"smpi/coll-rules": str(tmp_path / "rules"), "smpi/allreduce": "rab_rdb"}
    calls = [(4, 1023), (4, 1024), (8, 2048), (8, 1 << 20), (3, 1024), (9, 1024)]
    chosen = [choice(options, "allreduce", *call) for call in calls]
    assert chosen == ["rab_rdb", "rdb", "lr", "rab_rdb", "rab_rdb", "rab_rdb"]


@given(
    st.dictionaries(st.integers(1, 99), st.sets(st.integers(1, 1 << 40), max_size=4))
)
def test_rules_read_back(rows):
    names = ["rdb", "-", "lr", "ompi", "default"]
    table = {
        n: list(zip([0, *sorted(s)], names, strict=False)) for n, s in rows.items()
    }
    tables = {"allreduce": table} if table else {}
    assert load_rules(str(Rules(tables))).tables == tables


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ":1: this is not a rankscope rules file"),
        ("rankscope rules 2", ":1: the rules file has format 2"),
        ("rankscope rules 1\n\nbcats 4: NTSB", ":3: unknown collective 'bcats'"),
        ("rankscope rules 1\nbcast 4: rdb", ":2: unknown bcast algorithm 'rdb'"),
        ("rankscope rules 1\nbcast 4 NTSB", ":2: '4 NTSB' is not a row"),
        ("rankscope rules 1\nbcast 4: - 9 NTSB 8 -", ":2: the sizes of a row must"),
        ("rankscope rules 1\nbcast 4: - 1kB NTSB", ":2: '1kB' is not a whole number"),
        ("rankscope rules 1\nbcast 4: -\nbcast 4: -", ":3: bcast has two rows"),
    ],
)
def test_bad_rules_are_refused_at_their_line(tmp_path, text, message):
    (tmp_path / "rules").write_text(text)
    with pytest.raises(InputError, match=message):
        load_rules(str(tmp_path / "rules"))


def test_a_leaf_plans_a_few_steps_however_many_ranks_there_are():
    call = Collective("allreduce", 0, 1, 1)
    assert len(Planner({}).plan(call, 999_999_999, range(10**9))) == 3


def test_a_long_pipeline_needs_one_slot():
    call = Collective("bcast", 0, 1 << 24)
    plan = Planner({"smpi/bcast": "NTSL"}).plan(call, 1, range(3))
    waits = [plan[index] for index in range(len(plan)) if plan[index].kind == WAIT]
    assert len(waits) == 2048
    assert {step.slot for step in waits} == {0}


def test_a_pipeline_that_would_fill_the_memory_is_refused():
    with pytest.raises(InputError, match="over the limit"):
        Planner({"smpi/bcast": "NTSL"}).plan(
            Collective("bcast", 0, 1 << 30), 1, range(4096)
        )


@pytest.mark.usefixtures("own_registry")
class TestOwnAlgorithms:
    @pytest.fixture
    def trace(self, tmp_path):
        path = tmp_path / "trace.txt"
        path.write_text("".join(f"{rank} bcast 100000 2\n" for rank in range(5)))
        return path

    def test_a_function_is_replayed(self, trace):
        @algorithm("bcast")
        def all_at_once(comm):
            if comm.rank != comm.root:
                return comm.recv(comm.root)
            requests = [comm.isend(peer, comm.vector) for peer in comm.others]
            for request in reversed(requests):
                comm.wait(request)
            return None

        result = replay(trace, cfg={"smpi/bcast": "all_at_once"})
        assert result.algorithms == {"bcast": ["all_at_once"]}
        assert (
            result.rank_finish
            == replay(trace, cfg={"smpi/bcast": "flattree"}).rank_finish
        )

    def test_a_selector_is_followed(self, trace):
        algorithm("bcast", "mine", selects=True)(lambda comm: "flattree")
        assert replay(trace, cfg={"smpi/bcast": "mine"}).algorithms == {
            "bcast": ["flattree"]
        }

    def test_a_built_in_name_is_not_taken_over(self):
        with pytest.raises(InputError, match="already has an algorithm named 'ompi'"):
            algorithm("bcast", "ompi")(lambda comm: None)

    @pytest.mark.parametrize(
        ("function", "message"),
        [
            (lambda comm: comm.send(comm.size), "there is no rank 5 among 5"),
            (lambda comm: comm.send(0, -1), "a message cannot hold -1 bytes"),
            (lambda comm: comm.send(0, float("nan")), "a message cannot hold nan"),
            (lambda comm: comm.send(0, "data"), "TypeError"),
            (lambda comm: comm.wait(7), "a request that is still open"),
            (lambda comm: [comm.wait(r) for r in [comm.irecv(0)] * 2], "still open"),
            (lambda comm: comm.among([9], 0).send(0), "there is no rank 9"),
            (lambda comm: comm.run("bcast"), "RecursionError"),
            (lambda comm: 1 // 0, "ZeroDivisionError in bcast faulty, on rank 0 of 5"),
        ],
    )
    def test_a_fault_is_reported_at_the_users_line(self, trace, function, message):
        algorithm("bcast", "faulty")(function)
        with pytest.raises(InputError, match=message) as caught:
            replay(trace, cfg={"smpi/bcast": "faulty"})
        assert caught.value.where == f"{__file__}:{function.__code__.co_firstlineno}"

    def test_a_generator_is_not_mistaken_for_an_empty_schedule(self, trace):
        algorithm("bcast", "lazy")(lambda comm: (comm.recv(0) for _ in range(1)))
        with pytest.raises(InputError, match="does not yield"):
            replay(trace, cfg={"smpi/bcast": "lazy"})
