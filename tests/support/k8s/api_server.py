"""A real kube-apiserver on loopback, with KubeRay's schemas and our namespace. No controller runs."""

import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.support.k8s.manifests import find, program
from tests.support.servers import answers, free_port, offline_env, serve, wait_until


@dataclass
class Api:
    folder: Path
    port: int
    env: dict

    def kubectl(self, *arguments, resources=()):
        command = [program("kubectl"), "--kubeconfig=/dev/null", f"--server=https://127.0.0.1:{self.port}"]
        command += ["--certificate-authority=apiserver.crt", "--namespace=seedrace"]
        command += ["--client-certificate=admin.crt", "--client-key=admin.key", *arguments]
        text = yaml.dump_all(resources)
        return subprocess.run(
            command, input=text, cwd=self.folder, env=self.env, capture_output=True, text=True
        )

    def create(self, *resources):
        done = self.kubectl("create", "--filename=-", resources=resources)
        assert done.returncode == 0, done.stderr

    def complaints(self, *resources):
        """Errors and warnings, with nothing stored."""
        done = self.kubectl("apply", "--server-side", "--dry-run=server", "--filename=-", resources=resources)
        assert done.returncode or done.stdout.count("(server dry run)") == len(resources)
        return done.stderr

    @property
    def for_ray(self):
        """The variables that lead Ray's own Kubernetes client here."""
        return {
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT_HTTPS": str(self.port),
            "RAY_KUBERAY_CA_CERT_PATH": f"{self.folder}/apiserver.crt",
            "RAY_KUBERAY_CLIENT_CERT_PATH": f"{self.folder}/admin.crt",
            "RAY_KUBERAY_CLIENT_KEY_PATH": f"{self.folder}/admin.key",
        }


@contextmanager
def api_server(folder, schemas):
    api, store = Api(folder, free_port(), offline_env(folder / "home")), f"http://127.0.0.1:{free_port()}"
    admin = (
        "req -x509 -newkey rsa:2048 -nodes -subj /O=system:masters/CN=admin -keyout admin.key -out admin.crt"
    )
    subprocess.run([program("openssl"), *admin.split()], cwd=folder, check=True, capture_output=True)
    with _etcd(api, store), _kube_apiserver(api, store):
        api.kubectl("create", f"--filename={schemas}").check_returncode()
        api.create(find("services", "Namespace"))
        wait_until(lambda: api.kubectl("get", "rayjobs,rayclusters").returncode == 0, "KubeRay's schemas")
        yield api


def _etcd(api, url):
    peer = f"http://127.0.0.1:{free_port()}"
    command = [program("etcd"), "--data-dir=etcd", f"--initial-cluster=default={peer}"]
    command += [f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]
    command += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
    return serve(command, env=api.env, log=api.folder / "etcd.log", ready=lambda: answers(f"{url}/health"))


def _kube_apiserver(api, store):
    command = [
        program("kube-apiserver"),
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",  # It refuses to advertise a loopback address.
        f"--secure-port={api.port}",
        f"--etcd-servers={store}",
        "--cert-dir=.",
        "--client-ca-file=admin.crt",
        "--authorization-mode=RBAC",
        "--service-cluster-ip-range=10.0.0.0/24",
        f"--service-account-issuer=https://127.0.0.1:{api.port}",
        "--service-account-key-file=admin.crt",
        "--service-account-signing-key-file=admin.key",
        "--disable-admission-plugins=ServiceAccount",  # No controller is here to make the default one.
    ]
    log = api.folder / "apiserver.log"

    def ready():
        return "Serving securely" in log.read_text() and api.kubectl("get", "--raw=/readyz").returncode == 0

    return serve(command, env=api.env, log=log, ready=ready)
