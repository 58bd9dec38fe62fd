cmake_minimum_required(VERSION 3.16)
project(wavetile-tests CXX)

find_package(wavetile 0.1 REQUIRED)
find_package(Threads REQUIRED)

add_executable(edges edges.cpp)
target_compile_features(edges PRIVATE cxx_std_17)
target_compile_options(edges PRIVATE -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(edges PRIVATE wavetile::wavetile Threads::Threads)
