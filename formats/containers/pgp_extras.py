"""What senders use and the OpenPGP library does not decrypt.

That is GnuPG's own OCB packet, which it writes by default since version 2.3, and keys on ElGamal
and the Brainpool curves. The library still parses them. The formats are those of RFC 9580 and of
LibrePGP. The arguments are the library's objects.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from common.errors import SparkError

OCB = "gnupg-aead"
_AES = {7: "aes128", 8: "aes192", 9: "aes256"}
_CAMELLIA = {11: "camellia128", 12: "camellia192", 13: "camellia256"}
_CIPHERS = {1: "idea", 2: "tripledes", 3: "cast5", 4: "blowfish", 10: "twofish"} | _AES | _CAMELLIA
_KEY_BYTES = {"idea": 16, "tripledes": 24, "cast5": 16, "blowfish": 16, "twofish": 32} | {
    name: int(name[-3:]) // 8 for name in (_AES | _CAMELLIA).values()
}
_S2K_BYTES = {"simple": 2, "salted": 10, "iterated-salted": 11}
_CAN_DECRYPT = (1, 2, 16, 18, 25, 26)
_RSA, _ELGAMAL, _ECDH = (1, 2), 16, 18
# How a secret key is kept: in the clear, or encrypted with a SHA-1 or a sum to check it by.
_CLEAR, _WITH_SHA1, _WITH_SUM = 0, 254, 255
_TAG_BYTES = 16
_ON_A_CARD_OR_LEFT_OUT = 101


def decrypted(message: Any, keys: Sequence[tuple[Any, str]], passwords: Sequence[str]) -> Any:
    """None if nothing fits. Raises ValueError for a damaged message."""
    from openpgp.composed import Message

    packet = message.encrypted_data_packet()
    if packet.kind == OCB and packet.symmetric_algorithm not in _AES.values():
        raise not_decrypted(f"{packet.symmetric_algorithm.upper()} in OCB mode")
    for cipher, session_key in _session_keys(message, keys, passwords):
        if packet.kind == OCB:
            return Message.from_bytes(_from_ocb(packet, session_key))
        return message.decrypt_with_session_key(session_key, cipher)
    return None


def not_decrypted(way: str) -> SparkError:
    return SparkError(f"SPARK does not decrypt {way}. Ask the sender to use AES with OCB.")


def decrypting_parts(key: Any) -> list[Any]:
    """Of a key and its subkeys, those that are for encryption and have their secret."""
    own = [s for user in key.details.users for s in user.signatures] + key.details.direct_signatures
    parts = [(key.primary_key, own), *((each.key, each.signatures) for each in key.secret_subkeys)]
    return [
        part
        for part, signatures in parts
        if _body(part)[5] in _CAN_DECRYPT and _has_secret(part) and _is_for_encryption(signatures)
    ]


def _has_secret(part: Any) -> bool:
    s2k = part.secret_s2k.string_to_key
    return not s2k or s2k.type_id != _ON_A_CARD_OR_LEFT_OUT


def _is_for_encryption(signatures: Sequence[Any]) -> bool:
    """An old key does not say what it is for."""
    flags = [each.key_flags() for each in signatures]
    is_silent = not any(each.certify or each.sign or each.authenticate for each in flags)
    return is_silent or any(each.encrypt_communications or each.encrypt_storage for each in flags)


def unlocks(key: Any, passphrase: str) -> bool:
    for part in decrypting_parts(key):
        with suppress(ValueError):
            return bool(_secret_numbers(part, passphrase))
    return False


def _session_keys(
    message: Any, keys: Sequence[tuple[Any, str]], passwords: Sequence[str]
) -> Iterator[tuple[str | None, bytes]]:
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESOCB3
    from cryptography.hazmat.primitives.keywrap import InvalidUnwrap

    parts = [(part, passphrase) for key, passphrase in keys for part in decrypting_parts(key)]
    for packet in message.public_key_encrypted_session_key_packets():
        for part, passphrase in parts:
            if _is_for(packet, part):
                with suppress(ValueError, InvalidUnwrap):
                    block = _unwrapped(packet.values_bytes(), part, passphrase)
                    # In version 6, the encrypted data names its cipher.
                    yield (None, _summed(block)) if packet.version == 6 else _with_cipher(block)
    for packet in message.symmetric_key_encrypted_session_key_packets():
        for password in passwords if packet.version == 5 else ():
            cipher = packet.symmetric_algorithm
            with suppress(ValueError, InvalidTag):
                key = _derived(packet.string_to_key, password, cipher)
                header, sealed = b"\xc3" + _body(packet)[:3], packet.encrypted_key
                yield cipher, AESOCB3(key).decrypt(packet.aead_iv, sealed, header)


def _is_for(packet: Any, part: Any) -> bool:
    named = packet.recipient_key_id == part.key_id
    named |= packet.recipient_fingerprint == part.fingerprint
    fits = packet.public_key_algorithm == part.public_key_algorithm
    return fits and (named or packet.recipient_is_anonymous)


def _with_cipher(block: bytes) -> tuple[str, bytes]:
    """A cipher's number comes before the session key."""
    cipher, key = _CIPHERS.get(int.from_bytes(block[:1]), ""), _summed(block[1:])
    if len(key) != _KEY_BYTES.get(cipher):
        raise ValueError("It is no session key.")
    return cipher, key


def _summed(block: bytes) -> bytes:
    """Without the sum of its bytes, which ends it."""
    if len(block) < 3 or sum(block[:-2]) % 65536 != int.from_bytes(block[-2:]):
        raise ValueError("Its checksum is wrong.")
    return block[:-2]


def _unwrapped(values: bytes, part: Any, passphrase: str) -> bytes:
    from cryptography.hazmat.primitives.asymmetric import padding, rsa

    algorithm, secret = _body(part)[5], _secret_numbers(part, passphrase)
    if algorithm == _ECDH:
        return _by_ecdh(values, part, secret[0])
    public, sent = _numbers(part.public_params.to_bytes()), _numbers(values)
    size = (public[0].bit_length() + 7) // 8
    if algorithm == _ELGAMAL:
        (first, second), prime = sent, public[0]
        padded = (second * pow(first, -secret[0], prime) % prime).to_bytes(size)
        filler, _, block = padded[2:].partition(b"\0")
        if not padded.startswith(b"\0\2") or len(filler) < 8:
            raise ValueError("Its padding is wrong.")
        return block
    (n, e), (d, p, q, _) = public, secret
    crt = rsa.rsa_crt_dmp1(d, p), rsa.rsa_crt_dmq1(d, q), rsa.rsa_crt_iqmp(p, q)
    key = rsa.RSAPrivateNumbers(p, q, d, *crt, rsa.RSAPublicNumbers(e, n)).private_key()
    return key.decrypt((sent[0] % n).to_bytes(size), padding.PKCS1v15())


def _by_ecdh(values: bytes, part: Any, secret: int) -> bytes:
    from cryptography.hazmat.primitives.asymmetric import ec, x25519
    from cryptography.hazmat.primitives.keywrap import aes_key_unwrap
    from cryptography.x509 import ObjectIdentifier

    (point, rest), params = _first_number(values), part.public_params
    if params.curve == "curve25519":
        own = x25519.X25519PrivateKey.from_private_bytes(secret.to_bytes(32, "little"))
        shared = own.exchange(x25519.X25519PublicKey.from_public_bytes(point[1:]))
    else:
        try:
            curve = ec.get_curve_for_oid(ObjectIdentifier(params.curve_oid))()
        except LookupError:
            raise ValueError("The curve is unknown.") from None
        theirs = ec.EllipticCurvePublicKey.from_encoded_point(curve, point)
        shared = ec.derive_private_key(secret, curve).exchange(ec.ECDH(), theirs)
    raw = params.to_bytes()  # The curve, the point, and four bytes on deriving the key.
    about = raw[: raw[0] + 1] + bytes([_ECDH]) + raw[-4:] + b"Anonymous Sender    "
    hashed = (1).to_bytes(4) + shared + about + bytes.fromhex(part.fingerprint)
    wrapping = hashlib.new(params.hash, hashed).digest()[: _KEY_BYTES.get(params.alg_sym, 0)]
    padded = aes_key_unwrap(wrapping, rest[1:])
    if not padded.endswith(padded[-1:] * padded[-1]):
        raise ValueError("Its padding is wrong.")
    return padded[: -padded[-1]]


def _secret_numbers(part: Any, passphrase: str) -> list[int]:
    lock, rest = part.secret_s2k, _body(part)[6 + len(part.public_params.to_bytes()) :]
    has_numbers = _body(part)[5] in (*_RSA, _ELGAMAL, _ECDH)
    if not (has_numbers and part.version == 4 and lock.usage_id in (_CLEAR, _WITH_SHA1, _WITH_SUM)):
        raise ValueError("The key is of a kind that is left to the library.")
    if lock.usage_id == _CLEAR:
        return _numbers(_summed(rest[1:]))
    cipher, s2k = _CIPHERS.get(rest[1], ""), lock.string_to_key
    key = _derived(s2k, passphrase, cipher)
    plain = _from_cfb(rest[2 + _S2K_BYTES[s2k.kind] + len(lock.iv) :], cipher, key, lock.iv)
    # The library says SHA-1 for a key that has only a sum, too.
    has_sha1 = hashlib.sha1(plain[:-20]).digest() == plain[-20:]
    return _numbers(plain[:-20] if has_sha1 else _summed(plain))


def _from_cfb(sealed: bytes, cipher: str, key: bytes, iv: bytes) -> bytes:
    from cryptography.hazmat.decrepit.ciphers import algorithms as old
    from cryptography.hazmat.decrepit.ciphers.modes import CFB
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

    kinds: dict[str, Any] = {
        "idea": old.IDEA,
        "tripledes": old.TripleDES,
        "cast5": old.CAST5,
        "blowfish": old.Blowfish,
        **dict.fromkeys(_AES.values(), algorithms.AES),
        **dict.fromkeys(_CAMELLIA.values(), old.Camellia),
    }
    if cipher not in kinds:
        raise ValueError("The cipher is left to the library.")
    return Cipher(kinds[cipher](key), CFB(iv)).decryptor().update(sealed)


def _derived(s2k: Any, password: str, cipher: str) -> bytes:
    if s2k.kind not in _S2K_BYTES or cipher not in _KEY_BYTES:
        raise ValueError("The key is derived in a way that is left to the library.")
    salted, size = (s2k.salt or b"") + password.encode(), _KEY_BYTES[cipher]
    repeated, key, zeros = memoryview(salted), b"", b""
    if s2k.kind == "iterated-salted":
        count = max(len(salted), (16 + (s2k.count & 15)) << ((s2k.count >> 4) + 6))
        repeated = memoryview(salted * (count // len(salted) + 1))[:count]
    while len(key) < size:
        digest = hashlib.new(s2k.hash_algorithm, zeros)
        digest.update(repeated)
        key, zeros = key + digest.digest(), zeros + b"\0"
    return key[:size]


def _from_ocb(packet: Any, key: bytes) -> bytes:
    """Each chunk has a tag, and a last tag covers the length, so none can be moved or dropped."""
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESOCB3

    number = {name: number for number, name in _AES.items()}[packet.symmetric_algorithm]
    header, cipher = bytes([0xD4, 1, number, 2, packet.chunk_size]), AESOCB3(key)

    def opened(index: int, sealed: bytes, more: bytes = b"") -> bytes:
        nonce = (int.from_bytes(packet.iv) ^ index).to_bytes(len(packet.iv))
        try:
            return cipher.decrypt(nonce, sealed, header + index.to_bytes(8) + more)
        except InvalidTag:
            raise ValueError("It was changed.") from None

    data, step = packet.data(), (64 << packet.chunk_size) + _TAG_BYTES
    body, starts = data[:-_TAG_BYTES], range(0, len(data) - _TAG_BYTES, step)
    plain = b"".join(opened(index, body[at : at + step]) for index, at in enumerate(starts))
    opened(len(starts), data[-_TAG_BYTES:], len(plain).to_bytes(8))
    return plain


def _body(packet: Any) -> bytes:
    """Without its header."""
    raw = packet.to_bytes()
    if raw[0] & 0x40:
        return raw[2 if raw[1] < 192 else 3 if raw[1] < 224 else 6 :]
    return raw[1 + (1 << (raw[0] & 3)) :]


def _first_number(data: bytes) -> tuple[bytes, bytes]:
    end = 2 + (int.from_bytes(data[:2]) + 7) // 8
    return data[2:end], data[end:]


def _numbers(data: bytes) -> list[int]:
    found = []
    while data:
        number, data = _first_number(data)
        found.append(int.from_bytes(number))
    return found
