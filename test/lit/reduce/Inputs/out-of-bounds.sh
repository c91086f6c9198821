#!/bin/sh
# Accepts a module whose run reads far past the end of an array, and records any that is invalid.
torsh-opt "$1" -disable-output || touch invalid
torsh-run "$1" -interpret -random-inputs 2>&1 | grep -Eq 'index (99|1..) is out of bounds'
