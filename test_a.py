def test_a(): pass
def test_ab(): assert False
