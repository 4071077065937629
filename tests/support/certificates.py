"""A certificate authority of one test's own."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def certify(folder, host="localhost", days=1):
    """The files of a new authority, and of a certificate from it with its key."""
    own, key, now = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)

    def signed(name, public, extension, days):
        subject, issuer = (x509.Name.from_rfc4514_string(f"CN={one}") for one in (name, "tests"))
        since, until = now - timedelta(days=3), now + timedelta(days=days)
        draft = x509.CertificateBuilder(issuer, subject, public, x509.random_serial_number(), since, until)
        return draft.add_extension(extension, True).sign(own, hashes.SHA256()).public_bytes(pem)

    pem = serialization.Encoding.PEM
    files = {
        "ca.pem": signed("tests", own.public_key(), x509.BasicConstraints(True, None), 1),
        "cert.pem": signed(host, key.public_key(), x509.SubjectAlternativeName([x509.DNSName(host)]), days),
        "key.pem": key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    }
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return [folder / name for name in files]
