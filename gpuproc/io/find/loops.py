"""Find the folders that lead to one another through links."""

from collections.abc import Callable, Iterable


class Loops:
    """Strongly connected components, by Tarjan's algorithm with its own stack. Explores only on demand."""

    def __init__(self, children: Callable[[str], Iterable[str]]) -> None:
        self._children = children
        self._component: dict[str, str] = {}

    def leads_back(self, parent: str, child: str) -> bool:
        if child not in self._component:
            self._explore(child)
        return self._component[child] == self._component.get(parent)

    def _explore(self, start: str) -> None:
        order, lowest, unsettled = {start: 0}, {start: 0}, [start]
        path = [(start, iter(self._children(start)))]
        while path:
            folder, children = path[-1]
            for child in children:
                if child in self._component:
                    continue
                if child not in order:
                    order[child] = lowest[child] = len(order)
                    unsettled.append(child)
                    path.append((child, iter(self._children(child))))
                    break
                lowest[folder] = min(lowest[folder], order[child])
            else:
                path.pop()
                if lowest[folder] == order[folder]:
                    while folder not in self._component:
                        self._component[unsettled.pop()] = folder
                else:
                    parent = path[-1][0]
                    lowest[parent] = min(lowest[parent], lowest[folder])
