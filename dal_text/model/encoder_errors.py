"""Turns the errors of sentence-transformers and of the Hugging Face hub into one line with their cause."""

import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dal

SUGGESTED = "sentence-transformers/all-MiniLM-L6-v2"


@contextmanager
def one_line_if_unusable(name: str) -> Iterator[None]:
    try:
        yield
    except dal.UserError:
        raise
    except Exception as error:
        if cause := known_cause(error):
            raise dal.UserError(f"the encoder {name} {cause}") from error
        with dal.read_errors(Path(name), "give --encoder a whole model, as sentence-transformers saves it"):
            raise


def known_cause(error: BaseException) -> str:
    """transformers wraps the hub's errors in an OSError, so the whole chain is looked at."""
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    kinds = {type(link).__name__ for link in chain}
    if any("trust_remote_code" in str(link) for link in chain):
        return f"needs code of its own, which dal does not run: take one that needs none, such as {SUGGESTED}"
    if "GatedRepoError" in kinds:
        return "is gated: accept its terms at huggingface.co, and set HF_TOKEN"
    if "RevisionNotFoundError" in kinds:
        return "has no such revision at huggingface.co: check what follows the @"
    if kinds & {"RepositoryNotFoundError", "HFValidationError"}:
        return f"is neither a folder nor a public model at huggingface.co: give one, such as {SUGGESTED}"
    has_proxy = urllib.request.getproxies().keys() & {"https", "all"}
    if "ProxyError" in kinds or (has_proxy and kinds & {"ConnectError", "ConnectTimeout"}):
        fix = "check HTTPS_PROXY, set HF_HUB_OFFLINE=1 if it is downloaded, or give --encoder a folder"
        return f"cannot be fetched, as the proxy refuses the connection to huggingface.co: {fix}"
    if kinds & {"LocalEntryNotFoundError", "OfflineModeIsEnabled"}:
        suspects = "the name and HTTPS_PROXY" if has_proxy else "the name"
        fix = f"check {suspects}, and run this once online without HF_HUB_OFFLINE; or give --encoder a folder"
        return f"is not downloaded yet, and huggingface.co cannot be reached or refuses it: {fix}"
    return ""
