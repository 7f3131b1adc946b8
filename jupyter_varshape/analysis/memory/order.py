"""The order in which TensorFlow's threads go through a graph, were all ops to take equally long."""

from collections.abc import Callable, Iterator, Sequence

from jupyter_varshape.graph.nodes import Node


def waves(nodes: Sequence[Node], takes_time: Callable[[Node], bool], threads: int) -> Iterator[list[Node]]:
    """The nodes that run side by side. Those that take no time come singly, in between.

    A thread goes on with one of the nodes that it has made ready, and leaves the others to idle threads.
    """
    followers: dict[str, list[Node]] = {}
    awaited: dict[str, int] = {}
    for node in nodes:
        sources = followers.keys() & {*(name for name, _ in node.inputs), *node.controls}
        followers[node.name], awaited[node.name] = [], len(sources)
        for name in sources:
            followers[name].append(node)

    def finish(node: Node) -> list[Node]:
        for follower in followers[node.name]:
            awaited[follower.name] -= 1
        return [follower for follower in followers[node.name] if not awaited[follower.name]]

    ready_by_thread = [[node for node in nodes if not awaited[node.name]]]
    queued: list[Node] = []
    while ready_by_thread:
        wave: list[Node] = []
        for ready in ready_by_thread:
            slow = []
            for node in ready:
                if takes_time(node):
                    slow.append(node)
                else:
                    yield [node]
                    ready += finish(node)
            wave += slow[:1]
            queued += slow[1:]
        while queued and len(wave) < threads:
            wave.append(queued.pop())
        yield wave
        ready_by_thread = list(map(finish, wave))
