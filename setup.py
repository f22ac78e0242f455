"""What pyproject.toml cannot say: two package roots, and kernels that are compiled where they can be."""

import runpy
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_namespace_packages, setup
from setuptools.command.build_ext import build_ext

DIRECTIVES = {"cdivision": True, "binding": False}
LAYOUT = Path("speculapro/features/kernel/layout.py")
INLINED = (LAYOUT, LAYOUT.with_name("words.py"))
OFFSETS = {name: value for name, value in runpy.run_path(str(LAYOUT)).items() if name.isupper()}

# Optional: without a C compiler the same files run as plain Python.
SOURCES = {
    ".".join(path.with_suffix("").parts): str(path)  # a .pyx file takes the place of its .py
    for path in sorted(Path("speculapro").glob("*/kernel/[a-z]*.py*"))
    if path.suffix in (".py", ".pyx") and path not in INLINED
}
kernel = [
    Extension(name, [path], extra_compile_args=["-O3", "-g0"], optional=True)
    for name, path in SOURCES.items()
]


class BuildKernel(build_ext):
    """Translates only when it builds, since an install runs this file three times."""

    def run(self) -> None:
        # Forced, because Cython does not notice a change to the offsets.
        translated = cythonize(
            kernel,
            build_dir="build/cython",
            compiler_directives=DIRECTIVES,
            compile_time_env=OFFSETS,
            force=True,
        )
        sources = {each.name: each.sources for each in translated}
        for extension in self.extensions:
            extension.sources = sources[extension.name]
        self.parallel = True  # on every core
        super().run()


setup(
    packages=[
        *find_namespace_packages(include=["speculapro", "speculapro.*"], exclude=["*__pycache__"]),
        "speculapro_supervisor",
    ],
    package_dir={"speculapro": "speculapro", "speculapro_supervisor": "supervisor/speculapro_supervisor"},
    ext_modules=kernel,
    cmdclass={"build_ext": BuildKernel},
    options={"build_ext": {"parallel": 4}},
)
