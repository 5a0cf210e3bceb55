#!/bin/sh
# stop.sh FOLDER COMMAND...: starts an endless training, and signals it once it is under way.
folder=$1
shift
"$@" --out "$folder" --set train.steps=1e9 &
while kill -0 $! && ! find "$folder" -name metrics.csv | grep -q .; do sleep 0.01; done 2>/dev/null
kill $!
wait $!
