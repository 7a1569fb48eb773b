from conan import ConanFile
from conan.tools.cmake import CMake, cmake_layout


class Shop(ConanFile):
    name = "shop"
    version = "1.0"
    package_type = "application"
    settings = ("os", "arch", "compiler", "build_type")
    generators = "CMakeToolchain"
    exports_sources = ("CMakeLists.txt", "src/*", "include/*")

    def layout(self):
        cmake_layout(self)

    def build(self):
        cmake = CMake(self)
        cmake.configure()
        cmake.build()

    def package(self):
        CMake(self).install()
