"""The app of the guide."""

import swing

graph = swing.Graph()
lines = graph.source("text")


@lines.flat_map(pure=True)
def words(line: str) -> list[str]:
    return line.lower().split()


@words.fold(key=lambda word: word, start=0)
def counts(count: int, word: str) -> tuple[int, dict]:
    return count + 1, {"word": word, "count": count + 1}


counts.print("results")
