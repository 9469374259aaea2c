from pcd.cache.slots import SlotPool


def test_no_slot_is_handed_out_twice():
    pool = SlotPool(100)
    first, second = pool.take(30), pool.take(50)
    pool.give_back(first[:10])
    held = [*first[10:], *second, *pool.take(25), *pool.take(0)]
    assert len(set(held)) == pool.used == 95
    assert max(held) < pool.size == 100


def test_a_slot_that_was_given_back_is_used_before_a_new_one():
    pool = SlotPool(100)
    slots = pool.take(10)
    pool.give_back(slots)
    assert list(pool.take(10)) == list(slots)


def test_storage_grows_seldom_even_past_the_limit():
    pool, sizes = SlotPool(1000), set()
    for _ in range(1000):
        pool.take(100)
        sizes.add(pool.size)
    assert len(sizes) < 25
    assert pool.size < 1.6 * pool.used


def test_a_preallocated_pool_never_grows_within_its_limit():
    pool = SlotPool(100, preallocate=True)
    first = pool.take(60)
    pool.give_back(first[:20])
    held = [*first[20:], *pool.take(60)]
    assert (sorted(held), pool.size) == (list(range(100)), 100)
