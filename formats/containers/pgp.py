"""OpenPGP messages, as files, as PGP/MIME and inside a text. Signatures are not checked."""

import binascii
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from common.errors import InvalidInput, SparkError
from common.isolated_process import run_isolated
from common.text import has_extension
from formats.containers import pgp_extras
from formats.containers.base import (
    DECRYPTED_MESSAGE,
    Container,
    Keyring,
    Locked,
    Member,
    Packed,
    PrivateKey,
    Stream,
    in_pieces,
    last_name,
)
from formats.mime.charsets import Decoder
from formats.mime.encodings import is_mime
from formats.mime.filenames import made_up_name, type_by_content, type_by_name

EXTENSIONS = ["pgp", "gpg", "asc"]
INLINE = "application/pgp"  # The type of a message that stood in an email's text.
BEGIN = "-----BEGIN PGP MESSAGE-----"
# Without a closing line, it runs to the end, so that a message that was cut short is reported.
BLOCK = re.compile(rf"(?ms)^[^\S\n]*+{BEGIN}[^\S\n]*+$.*?(?:-----END PGP MESSAGE-----|\Z)")
DAMAGED = "It is damaged, or was changed after it was encrypted. Ask the sender for a new copy."
_CLEAR_SIGNED = b"-----BEGIN PGP SIGNED MESSAGE-----"
# The first byte of each, in binary.
_SECRET_KEY, _PUBLIC_KEY = (b"\x94", b"\x95", b"\xc5"), (b"\x98", b"\x99", b"\xc6")
_BOM = b"\xef\xbb\xbf"
# The packet that holds the message's key: for a public key, or for a password. Or PGP's marker.
_ENCRYPTED = re.compile(
    rb"(?:[\x84\xc1].|[\x85\xc1]..)(?:\x03.{8}[\x01\x02\x10\x12\x19\x1a]|\x06[\x00\x15\x21])"
    rb"|[\x8c\xc3].(?:\x04[\x01-\x0d][\x00\x01\x03\x04]|\x05[\x07-\x0d][\x01\x02][\x00\x01\x03]|\x06.[\x07-\x09])"
    rb"|[\xa8\xca]\x03PGP",
    re.DOTALL,
)
_REFUSES_EAX = re.compile(r"mode Eax is unsupported|Unsupported mode 1\b")
_AFTER_TEXT = re.compile(rb"(?:[^\x00-\x08\n]*+\n)+?" + BEGIN.encode())
_SIGNED_OR_PACKED = re.compile(rb"\xa3[\x00-\x03]|[\x90\xc4]\x0d\x03|\xc8")


def is_encrypted(head: bytes) -> bool:
    return _is_armoured(head) or bool(_ENCRYPTED.match(head))


def _is_armoured(head: bytes) -> bool:
    return head.removeprefix(_BOM).lstrip().startswith(BEGIN.encode())


def _recognises(name: str, content_type: str, head: bytes) -> bool:
    is_only_signed = head.startswith(_CLEAR_SIGNED) or _SIGNED_OR_PACKED.match(head)
    may_be = is_only_signed or _AFTER_TEXT.match(head)
    return is_encrypted(head) or bool(may_be and has_extension(name, EXTENSIONS))


def stem_of(name: str) -> str:
    return re.sub(r"(?i)\.(pgp|gpg|asc)\Z", "", name)


def _open(packed: Packed) -> Stream:
    name = "" if packed.content_type == INLINE else stem_of(packed.name)
    deadline = packed.allowance.deadline
    return run_isolated(
        _members, name, packed.data, packed.keyring(), packed.is_body, deadline=deadline
    )


PGP = Container(_recognises, _open)


def _members(name: str, data: bytes, keyring: Keyring, is_body: bool) -> Stream:
    from openpgp.composed import CleartextSignedMessage

    if data.startswith(_CLEAR_SIGNED):
        yield Member(name)
        yield CleartextSignedMessage.from_armor(data.decode())[0].signed_text().encode()
        return
    is_text = _is_armoured(data[:4096]) or _AFTER_TEXT.match(data[:4096])
    for packets, charset in _messages_in(data) if is_text else [(data, "")]:
        try:
            opened = _decrypted(packets, keyring)
            content, own_name = opened.as_data_vec(), opened.literal_filename() or b""
        except ValueError as error:
            if _REFUSES_EAX.search(str(error)):
                raise pgp_extras.not_decrypted("the EAX mode") from None
            raise SparkError(DAMAGED) from None
        own = last_name(own_name.decode(errors="replace"))
        # gpg records the name of the file that it read, also if that was the email or its text.
        is_own_text = "." not in name and ("." not in own or has_extension(own, ["txt"]))
        if is_body and (is_mime(content) or is_own_text):
            yield from as_body(content, charset)
        else:
            yield from _member(name, own, content, charset)


def _member(name: str, own_name: str, content: bytes, charset: str) -> Stream:
    """`name` is empty for a message in a text. `own_name` is the one that was encrypted with it."""
    if not type_by_name(name) and (type_by_name(own_name) or ("." in own_name and "." not in name)):
        name = own_name
    if not name or ("." not in name and is_mime(content)):
        yield from as_body(content, charset)
    else:
        yield Member(name)
        yield from in_pieces(content)


def as_body(content: bytes, charset: str = "") -> Stream:
    """What stood for an email's text: a whole email, bare text, or a file with no name."""
    if is_mime(content):
        yield DECRYPTED_MESSAGE
    elif type_by_content(content) or b"\0" in content:
        yield Member(made_up_name(1, type_by_content(content)))
    else:
        yield DECRYPTED_MESSAGE
        yield b"MIME-Version: 1.0\r\nContent-Type: text/plain; charset=utf-8\r\n\r\n"
        content = Decoder().decode(content, charset).encode()
    yield from in_pieces(content)


def _messages_in(data: bytes) -> Iterator[tuple[bytes, str]]:
    """Each with its charset."""
    if not (blocks := BLOCK.findall(_as_text(data))):
        raise SparkError(DAMAGED)
    for block in blocks:
        charset = re.search(r"(?im)^Charset: *(\S+)", block[:4096])
        try:
            yield _unarmoured(block), charset[1] if charset else ""
        except binascii.Error:
            raise SparkError(DAMAGED) from None


def _as_text(data: bytes) -> str:
    """Mail programs and pasting add spaces and blank lines, and change the ends of lines."""
    return "\n".join(map(str.strip, data.decode("utf-8-sig", "replace").splitlines()))


def _unarmoured(block: str) -> bytes:
    encoded = (line for line in block.split("\n") if not re.match(r"-----|=[^=]{4}\Z|.*:", line))
    return binascii.a2b_base64("".join(encoded).encode())


def _decrypted(packets: bytes, keyring: Keyring) -> Any:
    from openpgp.composed import Message

    message: Any = Message.from_bytes(packets)
    if message.kind != "encrypted":
        return message
    if (kind := message.encrypted_data_packet().kind) == "sed":
        raise SparkError(
            "It is encrypted in an old way that does not show whether it was changed. "
            "Ask the sender to turn on the integrity check (MDC)."
        )
    keys = [(key, each.passphrase) for each in keyring.keys for key in _secret_keys(each)]
    by_password = message.symmetric_key_encrypted_session_key_packets()
    passwords = keyring.passwords if by_password else []
    if kind != pgp_extras.OCB:
        for key, passphrase in keys:
            if opened := _by_key(message, key, passphrase):
                return opened
        for password in passwords:
            with suppress(ValueError):
                return message.decrypt_with_password(password)
    if opened := pgp_extras.decrypted(message, keys, passwords):
        return opened
    raise Locked(_lack(message))


def _by_key(message: Any, key: Any, passphrase: str) -> Any:
    try:
        return message.decrypt(passphrase, key)
    except ValueError as error:
        if str(error) != "missing key":
            raise
        return None


def _lack(message: Any) -> str:
    packets = message.public_key_encrypted_session_key_packets()
    if not packets:
        return "It is encrypted with a PGP password, and no password for its sender opens it."
    named = [each for each in packets[:5] if not each.recipient_is_anonymous]
    ids = [(each.recipient_key_id or each.recipient_fingerprint).upper() for each in named]
    which = f"the PGP key {' or '.join(ids)}" if ids else "a PGP key that it does not name"
    return f"It is encrypted for {which}, and no private key for its sender opens it."


def is_key(key: PrivateKey) -> bool:
    return b"-----BEGIN PGP" in key.data or key.data.startswith(_SECRET_KEY + _PUBLIC_KEY)


def _secret_keys(key: PrivateKey) -> list[Any]:
    from openpgp.composed import SignedSecretKey

    if not is_key(key):
        return []
    blocks = re.findall(r"(?s)-----BEGIN PGP PRIVATE.*?-----END", _as_text(key.data))
    packets = b"".join(map(_unarmoured, blocks)) or key.data
    return SignedSecretKey.from_bytes_many(packets) if packets.startswith(_SECRET_KEY) else []


def described(given: PrivateKey) -> Iterator[str]:
    """A line for each key, once it is known to decrypt. Run it apart."""
    try:
        keys = _secret_keys(given)
    except ValueError:
        raise InvalidInput("That PGP key is damaged. Export it again.", field="key") from None
    if not keys:
        raise InvalidInput(
            "That is not a private key. Export that with `gpg --export-secret-keys`.", field="key"
        )
    for key in keys:
        parts = pgp_extras.decrypting_parts(key)
        if not parts:
            raise InvalidInput(
                "That PGP key cannot decrypt. Export it with its encryption subkey, from the "
                "place that holds the secret.",
                field="key",
            )
        if not (_decrypts(key, given.passphrase) or pgp_extras.unlocks(key, given.passphrase)):
            raise InvalidInput("That is not the key's passphrase.", field="passphrase")
        ids = ", ".join(part.key_id.upper() for part in parts)
        owner = next(iter(key.user_ids), "no name")
        yield f"PGP key {key.fingerprint.upper()} ({owner}) opens what is encrypted for {ids}."


def _decrypts(key: Any, passphrase: str) -> bool:
    from openpgp.composed import Message, MessageBuilder

    with suppress(ValueError):
        trial = MessageBuilder.from_bytes("", b"trial").seipd_v1("aes256")
        sealed = trial.encrypt_to_key(key.to_public_key()).to_vec()
        return bool(_by_key(Message.from_bytes(sealed), key, passphrase))
    return False
