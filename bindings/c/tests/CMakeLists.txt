cmake_minimum_required(VERSION 3.16)
project(wavetile-tests CXX)

find_package(wavetile 0.1 REQUIRED)
find_package(Threads REQUIRED)

foreach(test edges experts quantized)
    add_executable(${test} ${test}.cpp)
    target_compile_features(${test} PRIVATE cxx_std_17)
    target_compile_options(${test} PRIVATE -Wall -Wextra -Wpedantic -Werror)
    target_link_libraries(${test} PRIVATE wavetile::wavetile Threads::Threads)
endforeach()
