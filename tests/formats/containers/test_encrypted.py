import hashlib
from dataclasses import replace

import pytest
from cryptography.hazmat.decrepit.ciphers import algorithms
from cryptography.hazmat.decrepit.ciphers.modes import CFB
from cryptography.hazmat.primitives.ciphers import Cipher
from openpgp.composed import Message, MessageBuilder

from common.errors import InvalidInput
from formats.containers import enveloped, pgp_extras
from formats.containers import pgp as openpgp
from formats.containers.base import PrivateKey
from tests.formats.containers.test_archives import changed
from tests.formats.containers.test_tree import leaves, unpack
from tests.support.containers import zipped
from tests.support.encryption import (
    Pair,
    as_p12,
    gpg_home,
    ours,
    pgp,
    pgp_by_password,
    pgp_key,
    pgp_signed,
    pgp_with_ocb,
    scratch,
    smime,
    smime_key,
    smime_signed,
    theirs,
)

pytestmark = pytest.mark.usefixtures("in_this_process")
DATA = b"".join(b"A,%d\n" % number for number in range(2000))
NAV = {"nav.csv": DATA}
PGP_KEYS = {
    "curve 25519": ours,
    "rsa": lambda: pgp_key("rsa2048", passphrase="x"),
    "rsa without a subkey": lambda: pgp_key(primary="rsa2048 sign,encr never"),
    "nist": lambda: pgp_key("nistp384"),
    "brainpool": lambda: pgp_key("brainpoolP256r1", passphrase="x"),
    "elgamal": lambda: pgp_key("elg1024", passphrase="x"),
    "two subkeys, in binary": lambda: pgp_key("cv25519", "nistp256", export=""),
}


def opened(name, data, *pairs, passwords=()):
    file = unpack(name, data, passwords, keys=[each.key for each in pairs])
    return file.problem or leaves(file)


@pytest.mark.parametrize("encrypt", [pgp, pgp_with_ocb])
@pytest.mark.parametrize("kind", PGP_KEYS)
def test_each_kind_of_pgp_key_opens_its_own_files(kind, encrypt):
    pair = PGP_KEYS[kind]()
    data = encrypt(DATA, to=pair)

    assert opened("nav.csv.pgp", data, theirs(), smime_key(), pair) == NAV
    assert unpack("nav.csv.pgp", data, keys=[theirs().key]).locked
    assert "ops@fund.example" in next(openpgp.described(pair.key))


@pytest.mark.parametrize(
    "options",
    [
        "--armor --comment Custodian",
        "--compress-algo bzip2",
        "-z 0",
        "--cipher-algo CAST5",
        "--cipher-algo 3DES",
        "--throw-keyids",
    ],
)
def test_the_ways_in_which_gpg_encrypts(options):
    assert opened("nav.csv.gpg", pgp(DATA, options), theirs(), ours()) == NAV


@pytest.mark.parametrize("cipher", ["TWOFISH", "CAMELLIA256", "BLOWFISH", "IDEA", "3DES"])
def test_a_key_that_the_library_lacks_opens_every_cipher(cipher):
    pair = PGP_KEYS["brainpool"]()

    assert opened("nav.csv.gpg", pgp(DATA, f"--cipher-algo {cipher}", pair), pair) == NAV


@pytest.mark.parametrize("how", ["-e -r ops@fund.example", "-c --password right"])
@pytest.mark.parametrize(
    ("options", "why"), [("--aead=ocb --cipher TWOFISH", "TWOFISH in OCB"), ("--aead=eax", "EAX")]
)
def test_a_mode_that_is_not_read_is_named_and_waits_for_no_key(how, options, why):
    with scratch({"to.key": theirs().public}) as (_, run):
        data = run(f"rnp --homedir . --keyfile to.key {options} {how} --output - -", stdin=DATA)

    file = unpack("nav.csv.gpg", data, ["right"], keys=[theirs().key])

    assert (why in file.problem, file.locked) == (True, False), file.problem


def test_a_version_6_session_key_names_a_fingerprint_and_no_cipher():
    (key,) = openpgp._secret_keys(theirs().key)
    builder = MessageBuilder.from_bytes("", DATA).seipd_v2("aes256", "ocb")
    data = builder.encrypt_to_key(key.to_public_key().public_subkeys[0]).to_vec()

    assert pgp_extras.decrypted(Message.from_bytes(data), [(key, "")], []).as_data_vec() == DATA


def relocked(pair, usage, cipher, salt):
    """Its subkey under the passphrase x, as older programs protect it. See RFC 4880, 5.5.3."""
    (key,) = openpgp._secret_keys(pair.key)
    part = key.secret_subkeys[0].key
    body, size = pgp_extras._body(part), 6 + len(part.public_params.to_bytes())
    numbers, checksum = body[size + 1 : -2], body[-2:]
    plain = numbers + (hashlib.sha1(numbers).digest() if usage == 254 else checksum)
    kind, length = {2: (algorithms.TripleDES, 24), 3: (algorithms.CAST5, 16)}[cipher]
    secret, iv = hashlib.sha256(salt + b"x").digest()[:length], b"12345678"
    sealed = Cipher(kind(secret), CFB(iv)).encryptor().update(plain)
    new = body[:size] + bytes([usage, cipher, bool(salt), 8]) + salt + iv + sealed
    packet = b"\xc7\xff" + len(new).to_bytes(4) + new
    assert part.to_bytes() in key.to_bytes()
    return Pair(pair.public, key.to_bytes().replace(part.to_bytes(), packet), "x")


@pytest.mark.parametrize(
    ("usage", "cipher", "salt"), [(254, 2, b"12345678"), (254, 3, b""), (255, 3, b"saltsalt")]
)
def test_a_key_may_be_protected_in_an_older_way(usage, cipher, salt):
    pair = relocked(pgp_key("brainpoolP256r1"), usage, cipher, salt)

    assert opened("nav.csv.gpg", pgp(DATA, to=pair), pair) == NAV
    assert list(openpgp.described(pair.key))
    with pytest.raises(InvalidInput, match="not the key's passphrase"):
        list(openpgp.described(replace(pair, passphrase="y").key))


def test_gpg_reads_what_the_tests_take_for_its_newer_format():
    with gpg_home({"k": theirs().secret}) as gpg:
        gpg("--import k")
        data = pgp_with_ocb(DATA, theirs())

        assert b":aead encrypted packet" in gpg("--list-packets", stdin=data)
        assert gpg("--decrypt", stdin=data) == DATA


def test_an_expired_key_still_opens_old_mail():
    pair = pgp_key("cv25519", primary="ed25519 sign 1y", made="20200101T000000")

    assert (
        opened("nav.csv.gpg", pgp(DATA, "--faked-system-time 20200201T000000", pair), pair) == NAV
    )
    assert list(openpgp.described(pair.key))


@pytest.mark.parametrize("options", ["-se -f to.key", "-s", "-sa"])
def test_a_signed_file_is_opened(options):
    assert opened("nav.csv.gpg", pgp_signed(DATA, options), ours()) == NAV


def test_a_clear_signed_file_needs_no_key():
    text = opened("nav.csv.asc", pgp_signed(b"A,1\n-B,2\n", "--clearsign"))["nav.csv"]

    assert text.splitlines() == [b"A,1", b"-B,2"]


def test_a_signature_or_a_public_key_is_no_container():
    assert not unpack("signature.asc", pgp_signed(DATA, "-ab")).is_container
    assert not unpack("key.gpg", ours().public).is_container


@pytest.mark.parametrize("encrypt", [pgp_by_password, pgp_with_ocb])
def test_file_passwords_open_pgp_too(encrypt):
    data = encrypt(DATA, password="right")

    assert opened("nav.csv.gpg", data, passwords=["old", "right"]) == NAV
    assert unpack("nav.csv.gpg", data, ["old"]).locked


@pytest.mark.parametrize(
    ("name", "own", "expected"),
    [
        ("nav.csv.pgp", "tmp123.txt", "nav.csv"),
        ("NAV_2026.03.02.PGP", "nav.csv", "nav.csv"),
        ("statement.asc", "../../nav.mt940", "nav.mt940"),
        ("nav.mt940.gpg", "_CONSOLE", "nav.mt940"),
        ("nav.csv", "x", "nav.csv"),
    ],
)
def test_the_name_is_the_files_own_if_the_attachments_tells_no_type(name, own, expected):
    assert opened(name, pgp(DATA, f"--set-filename {own}"), ours()) == {expected: DATA}


def test_every_message_of_a_text_file_is_opened():
    file = unpack("nav.csv.asc", pgp(b"1", "-a") + pgp(b"2", "-a"), keys=[ours().key])

    assert [len(each.content) for each in file.contents] == [1, 1]


@pytest.mark.parametrize("line_end", [b"\r\n", b"\r", b"  \n\n  "])
def test_text_may_have_been_pasted_or_saved_with_other_line_ends(line_end):
    key = replace(ours(), secret=ours().secret.replace(b"\n", line_end))
    data = b"\xef\xbb\xbf" + pgp(DATA, "-a").replace(b"\n", line_end)

    assert opened("nav.csv.asc", data, key) == NAV


def test_what_is_decrypted_is_unpacked():
    assert opened("pack.zip.pgp", pgp(zipped(NAV)), ours()) == NAV


@pytest.mark.parametrize("encrypt", [lambda data: pgp(data, "-z 0"), pgp_with_ocb])
@pytest.mark.parametrize("damage", [lambda d: changed(d, 5000), lambda d: d[:-30], lambda d: d * 2])
def test_a_changed_pgp_file_gives_nothing_and_waits_for_no_key(encrypt, damage):
    file = unpack("nav.csv.pgp", damage(encrypt(DATA)), keys=[ours().key])

    assert (file.contents, file.locked) == ([], False)
    assert "new copy" in file.problem


def test_pgp_that_could_be_changed_unseen_is_refused():
    pair = PGP_KEYS["rsa"]()

    assert "MDC" in opened("a.pgp", pgp(DATA, "--rfc2440 --cipher-algo CAST5", pair), pair)


def test_a_locked_file_names_the_key_that_it_needs():
    needed = next(openpgp.described(ours().key)).rstrip(".").split()[-1]
    number = next(enveloped.described(smime_key().key)).split()[2]

    assert f"PGP key {needed}," in opened("a.pgp", pgp(DATA))
    assert f"certificate {number}," in opened("a.p7m", smime(DATA), smime_key(name="custodian"))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("rsa:2048", "-aes128 -outform DER"),
        ("rsa:2048", "-aes192 -outform PEM"),
        ("rsa:2048", "-aes256"),
        ("rsa:2048", "-des3 -outform DER -stream"),
        ("rsa:2048", "-aes-256-gcm -outform DER"),
        ("rsa:2048", "-aes-128-gcm -stream"),
        ("rsa:2048", "-aes256 -outform DER -keyid"),
        ("rsa:2048", "-aes256 -outform DER -keyopt rsa_padding_mode:oaep"),
        ("rsa:2048", "-aes256 -keyopt rsa_padding_mode:oaep -keyopt rsa_oaep_md:sha256"),
        ("ec", "-aes256 -outform DER"),
        ("ec", "-aes-128-gcm -outform DER -keyid -keyopt ecdh_kdf_md:sha256"),
    ],
)
def test_the_ways_in_which_openssl_encrypts(kind, options):
    pair, other = smime_key(kind), smime_key(name="custodian")
    data = smime(DATA, options, pair)

    assert opened("nav.csv.p7m", data, ours(), other, pair) == NAV
    assert unpack("nav.csv.p7m", data, keys=[other.key]).locked


@pytest.mark.parametrize("options", ["", "-legacy"])
def test_a_p12_file_is_a_key(options):
    assert opened("nav.csv.p7m", smime(DATA), as_p12(smime_key(), "x", options)) == NAV


def test_a_file_that_was_signed_and_then_encrypted():
    with scratch() as (_, run):
        signed = run("openssl cms -cmsout -outform DER", stdin=smime_signed(DATA))

    assert opened("nav.csv.p7m", smime(signed), smime_key()) == NAV


@pytest.mark.parametrize(
    ("options", "damage", "why"),
    [
        ("-aes-256-gcm", lambda data: changed(data, 5000), "new copy"),
        ("-aes256", lambda data: data[:-40], "new copy"),
        ("-aes256 -stream", lambda data: data[:-4000], "new copy"),
        ("-camellia128", lambda data: data, "does not decrypt its method"),
    ],
)
def test_smime_that_cannot_be_read_says_why(options, damage, why):
    data = damage(smime(DATA, f"{options} -outform DER"))

    assert why in opened("nav.csv.p7m", data, smime_key())


@pytest.mark.parametrize(
    ("make", "field", "why"),
    [
        (lambda: PrivateKey(ours().secret, "wrong"), "passphrase", "not the key's passphrase"),
        (lambda: PrivateKey(PGP_KEYS["elgamal"]().secret), "passphrase", "not the key's"),
        (lambda: PrivateKey(ours().public), "key", "not a private key"),
        (lambda: PrivateKey(ours().secret[:300] + ours().secret[400:]), "key", "damaged"),
        (lambda: pgp_key(primary="rsa2048 sign never").key, "key", "cannot decrypt"),
        (lambda: PrivateKey(as_p12(smime_key(), "x").secret), "passphrase", "not the key's"),
        (lambda: PrivateKey(smime_key().public), "key", "no private key"),
        (
            lambda: PrivateKey(smime_key().secret.removesuffix(smime_key().public)),
            "key",
            "its own certificate",
        ),
        (lambda: PrivateKey(b"hello"), "key", "That is no PGP private key"),
    ],
)
def test_a_key_that_could_open_nothing_is_refused(make, field, why):
    key = make()

    with pytest.raises(InvalidInput, match=why) as refusal:
        list((openpgp if openpgp.is_key(key) else enveloped).described(key))
    assert refusal.value.field == field
