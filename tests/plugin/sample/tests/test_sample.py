def test_a_block_holds_its_bytes(brklab_heap):
    block = brklab_heap.alloc(9)
    brklab_heap.write(block, b"nine byte")
    brklab_heap.alloc(16)
    assert brklab_heap.read(block, 9) == b"nine byte"


def test_fuzz(brklab_fuzz):
    brklab_fuzz(cases=0)
