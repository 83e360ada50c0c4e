from tests.handling.support import apply, save, send, step


def ids(*steps):
    return list(apply(*steps).version.step_ids.values())


def test_steps_keep_their_ids_when_they_are_moved_and_edited():
    to_ann, to_bob = send("A"), send("B", to="bob@fund.example")
    first, ann, bob = ids(save(), to_ann, to_bob)

    edited = ids(
        step("log", message="x"), save(max_emails=5), send("C", to="bob@fund.example"), to_ann
    )

    assert edited[1:] == [first, bob, ann]
    assert edited[0] not in (first, ann, bob)


def test_a_step_that_is_put_back_gets_its_id_back_and_a_new_one_does_not():
    first, sending = ids(save(), send())
    ids(save())

    back = ids(save(), send("New", to="bob@fund.example"), send())

    assert (back[0], back[2]) == (first, sending)
    assert back[1] not in (first, sending)
