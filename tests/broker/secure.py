"""The test broker, with two more listeners: SASL over TLS, and mutual TLS."""

import subprocess

from tests.broker import Broker, free_port

USER, PASSWORD, KEY_PASSWORD = "reader", "a-test-password", "a-test-passphrase"
_PROTOCOLS = "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL"
_LOGIN = "org.apache.kafka.common.security.{} required {};"


def self_signed(folder, name, *protection):
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    subject = "-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"
    command = "openssl", "req", "-x509", "-newkey", "rsa:2048", "-out", certificate, "-keyout", key
    subprocess.run([*command, *subject, *protection], check=True, capture_output=True)
    return certificate, key


class SecureBroker(Broker):
    def __init__(self, folder):
        self.sasl, self.mutual = (f"127.0.0.1:{free_port()}" for _ in range(2))
        self.certificate, key = self_signed(folder, "broker", "-nodes")
        self.client_certificate, self.client_key = self_signed(
            folder, "client", "-passout", f"pass:{KEY_PASSWORD}"
        )
        (folder / "keystore.pem").write_text(key.read_text() + self.certificate.read_text())
        sasl = "listener.name.sasl_ssl.{}.sasl.jaas.config"
        settings = {
            "listener.security.protocol.map": _PROTOCOLS,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "super.users": "User:ANONYMOUS",
            "log.cleaner.backoff.ms": 500,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "keystore.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.client_certificate,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            sasl.format("plain"): _LOGIN.format("plain.PlainLoginModule", f'user_{USER}="{PASSWORD}"'),
            sasl.format("scram-sha-512"): _LOGIN.format("scram.ScramLoginModule", ""),
        }
        super().__init__(
            folder,
            more_listeners=f",SASL_SSL://{self.sasl},SSL://{self.mutual}",
            more_settings=settings,
            formatting_options=["--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"],
        )
