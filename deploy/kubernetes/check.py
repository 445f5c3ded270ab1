"""Check the manifests against the Dask operator's schema, with no cluster.

It needs kubectl and jsonschema. The schema is read from the operator's wheel:

    pip download --no-deps dask-kubernetes
    python check.py dask_kubernetes-*.whl
"""

import subprocess
import sys
import zipfile
from pathlib import Path

import jsonschema
import yaml

DEFINITION = "dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds/daskjob.yaml"


def strict(schema):
    """Refuse unknown fields. Kubernetes would drop a misspelt one."""
    for part in [*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])]:
        strict(part)
    if "properties" in schema:
        schema.setdefault("additionalProperties", False)
    if schema.get("x-kubernetes-int-or-string"):
        schema["type"] = ["integer", "string"]
    return schema


def main(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (version,) = yaml.safe_load(archive.read(DEFINITION))["spec"]["versions"]
    schema = strict(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    for variant in ("cpu", "gpu"):
        command = ["kubectl", "kustomize", Path(__file__).parent / variant]
        rendered = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        (job,) = (item for item in yaml.safe_load_all(rendered) if item["kind"] == "DaskJob")
        assert job["apiVersion"] == f"kubernetes.dask.org/{version['name']}"
        jsonschema.Draft4Validator(schema).validate(job["spec"])
        print(f"ok: {variant}")


if __name__ == "__main__":
    main(*sys.argv[1:])
