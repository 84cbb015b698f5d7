"""Build the example beside this file with: python setup.py build_ext --inplace"""

from Cython.Build import cythonize
from setuptools import Extension, setup

import widemargin as wm

extension = Extension("scorer", ["scorer.pyx"], include_dirs=[wm.get_include()])
setup(name="scorer", ext_modules=cythonize([extension], build_dir="build"))
