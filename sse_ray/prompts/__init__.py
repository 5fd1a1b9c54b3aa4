"""The built-in prompts, one a file, and the user's folders of files that replace them."""

from pathlib import Path

from sse_ray.errors import InputError

Folders = Path | tuple[Path, ...] | None
PROXY = "proxy"
BUILT_IN = {file.stem: file.read_text("utf-8").strip() for file in sorted(Path(__file__).parent.glob("*.txt"))}


def own_prompts(folders: Folders) -> dict[str, str]:
    """Later folders win. An unedited copy of a built-in prompt replaces nothing, not even an agent's own."""
    prompts, known = {}, [f"{name}.txt" for name in BUILT_IN]
    for folder in [folders] if isinstance(folders, Path) else folders or ():
        if not folder.is_dir():
            raise InputError(f"prompts: {folder} is not a folder; `sse-ray prompts {folder}` makes one to edit")
        for file in sorted(folder.glob("[!.]*")):
            if file.name not in known:
                raise InputError(f"prompts: {file} has no prompt's name; the names are {', '.join(known)}")
            try:
                text = file.read_text("utf-8-sig").strip()
            except UnicodeError:
                raise InputError(f"prompts: {file} cannot be read; save it as UTF-8") from None
            if text != BUILT_IN[file.stem]:
                prompts[file.stem] = text
    return prompts


def role_prompts(folders: Folders) -> dict[str, str]:
    return {name: text for name, text in (BUILT_IN | own_prompts(folders)).items() if name != PROXY}


def proxy_prompt(folders: Folders) -> str:
    return own_prompts(folders).get(PROXY, BUILT_IN[PROXY])
