"""Identities over time, on top of any method's answers.

1. `links`: within each camera, which box continues which.
2. `evidence`: pair scores pooled along those links, and the groups that they give.
3. `matching`, `motion` and `lifecycle`: groups become tracks, which are cut into pieces.
4. `people` and `relinking` offline, `identities` online: pieces become people.

`follower` runs the first three over a stream of batches, and they write into the `BOX` records of
`records`. `trajectories` gives the paths.
"""
