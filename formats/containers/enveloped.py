"""S/MIME's encrypted mail and files (RFC 5652 and RFC 5083)."""

import binascii
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from common.errors import InvalidInput, SparkError
from common.isolated_process import run_isolated
from formats.containers import pgp
from formats.containers.base import (
    Container,
    Keyring,
    Locked,
    Member,
    Packed,
    PrivateKey,
    Stream,
    in_pieces,
)
from formats.mime import parse
from formats.mime.encodings import decode_loose_base64, is_mime, octets

# Enveloped data, and its authenticated form.
_KINDS = bytes.fromhex("06092a864886f70d010703"), bytes.fromhex("060b2a864886f70d0109100117")
_PEM = re.compile(rb"\s*-----BEGIN (?:PKCS7|CMS)-----([^-]*)")
_AS_MIME = re.compile(rb"(?i)pkcs7-mime;\s*smime-type=\"?(auth)?enveloped-data")
_CBC = ("aes128_cbc", "aes192_cbc", "aes256_cbc", "tripledes_3key")
_GCM = ("aes128_gcm", "aes192_gcm", "aes256_gcm")
# How a sender's temporary key and the recipient's give the key that wraps the message's.
_AGREEMENTS = {
    "1.3.133.16.840.63.0.2": "SHA1",
    **{f"1.3.132.1.11.{n}": f"SHA{bits}" for n, bits in enumerate((224, 256, 384, 512))},
}


def is_encrypted(head: bytes) -> bool:
    if pem := _PEM.match(head[:512]):
        head = decode_loose_base64(pem[1])
    return head.startswith(b"\x30") and any(kind in head[:24] for kind in _KINDS)


def _recognises(name: str, content_type: str, head: bytes) -> bool:
    """`openssl smime` puts MIME headers on a file unless it is told not to."""
    return is_encrypted(head) or (head.startswith(b"MIME-Version") and bool(_AS_MIME.search(head)))


def stem_of(name: str) -> str:
    return re.sub(r"(?i)\.(p7m|p7e|cms|pem|enc)\Z", "", name)


def _open(packed: Packed) -> Stream:
    name, deadline = stem_of(packed.name), packed.allowance.deadline
    return run_isolated(
        _members, name, packed.data, packed.keyring(), packed.is_body, deadline=deadline
    )


ENVELOPED = Container(_recognises, _open)


def _members(name: str, data: bytes, keyring: Keyring, is_body: bool) -> Stream:
    if pem := _PEM.match(data):
        data = binascii.a2b_base64(pem[1])
    elif not data.startswith(b"\x30"):
        data = parse(data).parts[0].data
    content = _decrypted(data, keyring)
    if "." not in name and (is_mime(content) or (is_body and b"\0" not in content)):
        yield from pgp.as_body(content)
    else:
        yield Member(name)
        yield from in_pieces(content)


def _decrypted(data: bytes, keyring: Keyring) -> bytes:
    from asn1crypto.cms import ContentInfo
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.keywrap import InvalidUnwrap

    try:
        envelope = ContentInfo.load(data)["content"]
        recipients = list(_recipients(envelope))
        for key, certificate in (pair for each in keyring.keys for pair in _pairs(each)):
            for identifier, info, wrapped in recipients:
                if _names(identifier, certificate):
                    unwrap = _by_agreement if "originator" in list(info) else _by_rsa
                    return _content(envelope, unwrap(info, wrapped, key))
        raise Locked(_lack([identifier for identifier, _, _ in recipients]))
    except (ValueError, TypeError, KeyError, IndexError, InvalidTag, InvalidUnwrap):
        raise SparkError(pgp.DAMAGED) from None


def _recipients(envelope: Any) -> Iterator[tuple[Any, Any, bytes]]:
    for each in envelope["recipient_infos"]:
        info = each.chosen
        if each.name in ("ktri", "kari"):  # For an RSA key, or for keys on a curve.
            for holder in info["recipient_encrypted_keys"] if each.name == "kari" else [info]:
                yield holder["rid"], info, holder["encrypted_key"].native


def _names(identifier: Any, certificate: Any) -> bool:
    """RSA with the wrong key gives noise and no error, so only the named one is tried."""
    named = identifier.chosen
    if identifier.name == "issuer_and_serial_number":
        same_number = named["serial_number"].native == certificate.serial_number
        return same_number and named["issuer"] == certificate.issuer
    key_id = named["subject_key_identifier"] if identifier.name == "r_key_id" else named
    return key_id.native == (certificate.key_identifier or certificate.public_key.sha1)


def _lack(identifiers: list[Any]) -> str:
    named = [each.chosen for each in identifiers[:5] if each.name == "issuer_and_serial_number"]
    numbers = " or ".join(f"{each['serial_number'].native:X}"[:64] for each in named)
    which = f"the S/MIME certificate {numbers}" if numbers else "an S/MIME certificate"
    return f"It is encrypted for {which}, and no private key for its sender opens it."


def _unknown(method: str) -> SparkError:
    return SparkError(
        f"SPARK does not decrypt its method ({method}). Ask the sender for AES, with RSA or ECDH."
    )


def _hash(name: str) -> Any:
    from cryptography.hazmat.primitives import hashes

    if name.upper() not in _AGREEMENTS.values():
        raise _unknown(name)
    return getattr(hashes, name.upper())()


def _by_rsa(info: Any, wrapped: bytes, key: Any) -> bytes:
    from cryptography.hazmat.primitives.asymmetric import padding

    method = info["key_encryption_algorithm"]
    if (name := method["algorithm"].native) == "rsaes_pkcs1v15":
        return key.decrypt(wrapped, padding.PKCS1v15())
    if name != "rsaes_oaep":
        raise _unknown(name)
    given = method["parameters"].native
    mask = padding.MGF1(_hash(given["mask_gen_algorithm"]["parameters"]["algorithm"]))
    label = given["p_source_algorithm"]["parameters"] or None
    return key.decrypt(
        wrapped, padding.OAEP(mask, _hash(given["hash_algorithm"]["algorithm"]), label)
    )


def _by_agreement(info: Any, wrapped: bytes, key: Any) -> bytes:
    """RFC 5753."""
    from asn1crypto import core, parser
    from asn1crypto.algos import EncryptionAlgorithm
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.kdf.x963kdf import X963KDF
    from cryptography.hazmat.primitives.keywrap import aes_key_unwrap

    method = info["key_encryption_algorithm"]
    scheme, wrapping = method["algorithm"].dotted, method["parameters"].dump()
    wrap = EncryptionAlgorithm.load(wrapping)["algorithm"].native
    if not (bits := re.fullmatch(r"aes(\d+)_wrap", wrap)):
        raise _unknown(wrap)
    point = info["originator"].chosen["public_key"].contents[1:]
    shared = key.exchange(ec.ECDH(), ec.EllipticCurvePublicKey.from_encoded_point(key.curve, point))
    extra = info["ukm"].native
    fields = [(0, extra)] * bool(extra) + [(2, int(bits[1]).to_bytes(4))]
    tagged = b"".join(core.OctetString(value, explicit=tag).dump() for tag, value in fields)
    about = parser.emit(0, 1, 16, wrapping + tagged)  # As a sequence.
    derivation = X963KDF(_hash(_AGREEMENTS.get(scheme, scheme)), int(bits[1]) // 8, about)
    return aes_key_unwrap(derivation.derive(shared), wrapped)


def _content(envelope: Any, key: bytes) -> bytes:
    from asn1crypto import core
    from cryptography.hazmat.decrepit.ciphers.algorithms import TripleDES
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
    from cryptography.hazmat.primitives.padding import PKCS7

    is_authenticated = "mac" in list(envelope)
    info = envelope[f"{'auth_' * is_authenticated}encrypted_content_info"]
    method, sealed = info["content_encryption_algorithm"], octets(info["encrypted_content"])
    if (name := method["algorithm"].native) not in (_GCM if is_authenticated else _CBC):
        raise _unknown(name)
    if is_authenticated:
        nonce = core.Sequence.load(method["parameters"].dump())[0].native
        mode = modes.GCM(nonce, envelope["mac"].native, min_tag_length=12)
        opener = Cipher(algorithms.AES(key), mode).decryptor()
        if attributes := envelope["auth_attrs"]:
            opener.authenticate_additional_data(attributes.untag().dump())
        return opener.update(sealed) + opener.finalize()
    cipher: Any = TripleDES(key) if name == "tripledes_3key" else algorithms.AES(key)
    blocks = Cipher(cipher, modes.CBC(method.encryption_iv)).decryptor()
    unpadder = PKCS7(cipher.block_size).unpadder()
    return unpadder.update(blocks.update(sealed) + blocks.finalize()) + unpadder.finalize()


@lru_cache(32)  # Checking an RSA key takes far longer than opening an email with it.
def _loaded(given: PrivateKey) -> tuple[Any, list[Any]]:
    return (_from_pem if b"-----BEGIN" in given.data else _from_pkcs12)(given)


def _pairs(given: PrivateKey) -> Iterator[tuple[Any, Any]]:
    """The key with each of its certificates. One that was renewed has several."""
    from asn1crypto.x509 import Certificate
    from cryptography.hazmat.primitives.serialization import Encoding

    if pgp.is_key(given):
        return
    key, certificates = _loaded(given)
    for each in certificates:
        if key and each and each.public_key() == key.public_key():
            yield key, Certificate.load(each.public_bytes(Encoding.DER))


_WRONG_PASSPHRASE = "That is not the key's passphrase, or the key is damaged."


def _from_pem(given: PrivateKey) -> tuple[Any, list[Any]]:
    from cryptography.hazmat.primitives.serialization import load_pem_private_key
    from cryptography.x509 import load_pem_x509_certificates

    if b"PRIVATE KEY-----" not in given.data:
        raise InvalidInput("That holds no private key. Give it with its certificate.", field="key")
    password = given.passphrase.encode() if b"ENCRYPTED" in given.data else None
    try:
        key = load_pem_private_key(given.data, password)
    except (TypeError, ValueError):
        raise InvalidInput(_WRONG_PASSPHRASE, field="passphrase") from None
    with suppress(ValueError):
        return key, load_pem_x509_certificates(given.data)
    return key, []


def _from_pkcs12(given: PrivateKey) -> tuple[Any, list[Any]]:
    from asn1crypto.pkcs12 import Pfx
    from cryptography.hazmat.primitives.serialization.pkcs12 import load_key_and_certificates

    try:
        Pfx.load(given.data)["auth_safe"]["content_type"]
    except (TypeError, ValueError):
        raise InvalidInput(
            "That is no PGP private key, PEM key with its certificate, or .p12 or .pfx file.",
            field="key",
        ) from None
    try:
        key, own, others = load_key_and_certificates(given.data, given.passphrase.encode() or None)
    except ValueError:
        raise InvalidInput(_WRONG_PASSPHRASE, field="passphrase") from None
    return key, [own, *others]


def described(given: PrivateKey) -> Iterator[str]:
    """A line for each certificate of the key. Run it apart."""
    if not (certificates := [certificate for _, certificate in _pairs(given)]):
        raise InvalidInput(
            "Give the key together with its own certificate, by which mail names it.", field="key"
        )
    for each in certificates:
        if each.public_key.algorithm not in ("rsa", "ec"):
            raise InvalidInput("That key can only sign. Give the one for encryption.", field="key")
        yield (
            f"S/MIME certificate {each.serial_number:X} ({each.subject.human_friendly}), which "
            f"senders can use until {each.not_valid_after:%Y-%m-%d}."
        )
