"""pip's stand-in for fusescope-layout, run as a script. It answers each line of DOT with the x of each node."""

import sys

import pygraphviz

for line in sys.stdin:
    graph = pygraphviz.AGraph(string=line)
    graph.layout("dot")
    print(*(int(float(node.attr["pos"].partition(",")[0]) + 0.5) for node in graph.nodes()), flush=True)
