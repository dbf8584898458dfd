"""StackTwoBlocks: two arms, each with a block that the other cannot reach, build one stack."""
