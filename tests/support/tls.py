"""A certificate for servers on loopback."""

from pathlib import Path

from tests.support.deployment import succeeds


def certificate(directory: Path) -> tuple[Path, Path]:
    """It signs itself, so it is also the authority to trust. Returns its file and its key's."""
    cert, key = directory / "cert.pem", directory / "key.pem"
    succeeds(
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"),
        *("-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key),
    )
    return cert, key
