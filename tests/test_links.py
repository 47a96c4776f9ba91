"""Tables of links, graphs' attributes, and what is said of the agents' speeds."""

import math

import networkx as nx
import numpy as np
import pytest

from lugt_mpi import InputError
from lugt_mpi.config import Config
from lugt_mpi.methods import Needs
from lugt_mpi.run.graph import plan_network

CITIES = nx.path_graph(["Oslo", "Bodø", "New York"])
HEADER = "source,target,latency,bandwidth\n"
ZOO = """graph [ Creator "Topology Zoo Toolset"
  node [ id 5 label "Quito" Longitude 0.0 Latitude 0.0 ]
  node [ id 6 label "Pole" Longitude 10.0 Latitude 90.0 ]
  node [ id 7 label "None" ] node [ id 8 label "None" ]
  edge [ source 5 target 6 LinkSpeedRaw 1000000000.0 LinkSpeed "1" ]
  edge [ source 5 target 6 LinkSpeedRaw 2000000000.0 ]
  edge [ source 6 target 7 ] edge [ source 7 target 8 LinkSpeedRaw 45000000.0 ] edge [ source 8 target 8 ]
]"""


def planned(**options):
    return plan_network(Config(**{"topology": CITIES, **options}), 1, 3, "push-pull", Needs.ROW_AND_COLUMN)


def by_arc(**options):
    arcs, latency, bandwidth, *_ = planned(**options).scenario.links
    return {
        (a, b): (pytest.approx(s), pytest.approx(r))
        for a, b, s, r in zip(arcs.senders, arcs.receivers, latency, bandwidth, strict=True)
    }


def saved(here, text, name="links.csv"):
    (here / name).write_text(text)
    return name


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "Oslo,Bodø,2.5ms,100Mbit\nNew York,Bodø,40ms,1Gbit\n",
        HEADER + "0,1,0.0025,1e8\n1.0,2,0.04,1000000000\n",
        HEADER + " oslo , BODØ ,2500 µs,12.5 MB/s\nBodø,2,40 MS,1 Gb/s\n",
        "Our links\n\nFrom;To;Bandwidth (Mbit/s);Note;Latency [ms]\nOslo;Bodø;100;new;2,5\nBodø;New York;1.000;;40\n",
        'source target latency_ms bandwidth_gbps\n# north\nOslo Bodø 2.5 0.1\nBodø "New York" 40 1\n',
    ],
)
def test_tables_as_people_write_them(here, text):
    first, second = (0.0025, 1e8), (0.04, 1e9)
    assert by_arc(links=saved(here, text)) == {(0, 1): first, (1, 0): first, (1, 2): second, (2, 1): second}


def test_directions_may_differ_and_gaps_take_the_options(here):
    options = {"links": saved(here, HEADER + "0,1,1ms,1Mbit\n1,0,2ms,\n"), "latency": "7ms", "bandwidth": "5Mbit"}
    assert by_arc(**options) == {(0, 1): (1e-3, 1e6), (1, 0): (2e-3, 5e6), (1, 2): (7e-3, 5e6), (2, 1): (7e-3, 5e6)}
    remarks = planned(**options).facts.links.remarks
    assert remarks == ["links.csv: 1 of 2 links took --latency; 2 of 2 links took --bandwidth"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            HEADER + "0,1,1ms,1Mbit\n",
            "no latency for 1 of 2 links, such as Bodø – New York.*--latency 20ms --bandwidth",
        ),
        (HEADER + "0,1,1ms,1Mbit\nOslo,Bodø,2ms,1Mbit\n", "line 3: the link from Oslo to Bodø is in line 2 too"),
        (HEADER + "0,2,1ms,1Mbit\n", "line 2: the graph graph has no link from 0 to 2"),
        (HEADER + "0,1,1ms,1Mbit\nRome,1,1ms,1Mbit\n", "line 3: .* no node 'Rome'"),
        (HEADER + "0,3,1ms,1Mbit\n", "no node '3'. Its agents are 0 to 2"),
        (HEADER + "0,1,20,1Mbit\n", "latency 20 needs a unit"),
        (HEADER + "0,1,1ms,100\n", "bandwidth 100 needs a unit"),
        (HEADER + "0,1,-1ms,1Mbit\n", "line 2: the latency must be a duration"),
        (HEADER + "0,1,1ms,0Mbit\n", "line 2: the bandwidth must be a rate"),
        (HEADER + '0,1,1ms,"1,000 Mbit"\n', "decimals or thousands"),
        (HEADER + "0,1,2,5ms,1Mbit\n", "more cells than the header"),
        ("source,target,rtt\n0,1,2ms\n", "no column named latency, bandwidth or loss"),
        ("source,target,latency (weeks),bandwidth\n0,1,2,1Mbit\n", "latency needs one column"),
        ("0,1,2ms,1Mbit\n", "needs a header"),
    ],
)
def test_a_table_that_is_wrong_says_where(here, text, message):
    with pytest.raises(InputError, match=message):
        planned(links=saved(here, text))


def test_a_table_can_be_the_graph_too_and_numbers_are_its_nodes_first(here):
    name = saved(here, HEADER + "1,2,1ms,1Mbit\n2,3,2ms,1Mbit\n7,8,3ms,1Mbit\n")
    options = {"topology": name, "largest_part": True}
    assert by_arc(links=name, **options)[2, 1] == (2e-3, 1e6)
    by_number = saved(here, HEADER + "0,1,1ms,1Mbit\n1,2,2ms,1Mbit\n", "numbers.csv")
    assert by_arc(links=by_number, **options) == by_arc(links=name, **options)
    assert "count the agents from 0" in planned(links=by_number, **options).facts.links.remarks[0]


def test_the_topology_zoos_coordinates_and_speeds(here):
    options = {"topology": saved(here, ZOO, "zoo.gml"), "links": "graph"}
    with pytest.raises(InputError, match=r"no latency for 2 of 3 links, .* no bandwidth for 1 of 3"):
        planned(**options)
    found = by_arc(**options, latency="1ms", bandwidth="1Mbit")
    assert (found[0, 1], found[2, 1], found[2, 3]) == ((6371 * math.pi / 2 / 200e3, 2e9), (1e-3, 1e6), (1e-3, 45e6))
    with pytest.raises(InputError, match="several nodes are labelled 'None'"):
        planned(topology="zoo.gml", slow="None:2")
    assert planned(topology="zoo.gml", slow="Pole:2,3:4").scenario.slowdown.tolist() == [1, 2, 1, 4]


def test_a_graphs_attributes_may_be_numbers_or_text():
    graph = nx.DiGraph([(0, 1, {"latency": 0, "bandwidth": math.inf}), (1, 0, {"delay": "3ms", "bandwidth": "1MB"})])
    assert by_arc(topology=graph, links="graph") == {(0, 1): (0, math.inf), (1, 0): (3e-3, 8e6)}


@pytest.mark.parametrize(
    "text",
    [
        "1ms\n2.5ms\n0.003\n",
        "1 ms\n2.5 ms\n3 ms\n",
        "Time (ms)\n1\n2.5\n3\n",
        "time_ms,note,node\n2.5,,Bodø\n1,new,Oslo\n3,,New York\n",
        "agent,time\n2,3ms\nOslo,1ms\n1,2.5ms\n",
    ],
)
def test_gradient_times_from_a_file(here, text):
    found = planned(gradient_time=saved(here, text, "times.txt")).scenario.gradient_seconds
    assert found == pytest.approx(np.array([1, 2.5, 3]) / 1e3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gradient_time": "1ms\n2ms\n"}, "2 times, but there are 3 agents"),
        ({"gradient_time": "1ms\nsoon\n2ms\n"}, "line 2: the time must be a duration"),
        ({"gradient_time": "0,5ms\n1,5ms\n2,5ms\n"}, "commas could mark decimals"),
        ({"gradient_time": "agent,time\n0,1ms\nOslo,1ms\n2,1ms\n"}, "line 3: Oslo has a time already"),
        ({"gradient_time": "missing.txt"}, "or a file that exists"),
        ({"links": "missing.csv"}, "there is no file"),
        ({"slow": "3:2"}, "no node '3'"),
        ({"slow": "0:2,Oslo:3"}, "twice"),
        ({"slow": "1:0"}, "positive factor"),
    ],
)
def test_wrong_speeds_are_refused(here, options, message):
    options = {name: saved(here, value, "times.txt") if "\n" in value else value for name, value in options.items()}
    with pytest.raises(InputError, match=message):
        planned(**options)


def test_slow_counts_agents_and_says_so_where_nodes_count_from_1(cli, here):
    (here / "n.csv").write_text("source,target\n1,2\n2,3\n")
    words = "--topology", "n.csv", "--clock", "simulated", "--rounds", 1, "--step-size", 1e-5, "--no-plot"
    assert "agent 2 is the node 3" in cli(*words, "--slow", "2:50")
    assert "agents are 0 to 2" in cli(*words, "--slow", "3:50", code=2)


def test_a_time_after_a_name_and_a_space(cli, here):
    (here / "n.csv").write_text("source,target\nA,B\n")
    (here / "times.txt").write_text("B 7ms\nA 1 ms\n")
    words = "--topology", "n.csv", "--clock", "simulated", "--rounds", 1, "--step-size", 1e-5, "--no-plot"
    assert "1 ms to 7 ms" in cli(*words, "--gradient-time", "times.txt")
