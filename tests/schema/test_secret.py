from tests.schema.objects import SECRET, faults_of


def admit(old=None, **fields):
    return SECRET.admit({"metadata": {"name": "a"}, **fields}, "v1", old).object


def test_string_data_is_folded_in():
    assert admit(data={"a": "eA==", "b": "e\nA==\n"}, stringData={"a": "é", "c": ""}) == {
        "metadata": {"name": "a"},
        "type": "Opaque",
        "data": {"a": "w6k=", "b": "eA==", "c": ""},
    }


def test_faults_quote_no_value():
    found = faults_of(
        admit, type="kubernetes.io/tls", data={"tls.crt": "${hunter2}", "..": "eA==", "a/b": "eA=="}
    )
    assert set(found) == {"data[tls.crt]", "data[tls.key]", "data[..]", "data[a/b]"}
    assert "hunter2" not in str(found)


def test_an_immutable_secret_does_not_change():
    old = admit(immutable=True, stringData={"a": "x"})
    assert admit(old, immutable=True, data={"a": "eA=="}) == old
    assert set(faults_of(admit, old, type="other", stringData={"a": "y"})) == {"type", "immutable", "data"}
