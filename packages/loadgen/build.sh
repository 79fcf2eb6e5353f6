# Builds LoadGen and entry.cc into one library. detect.py writes entry.cc, and sets $version, before this.
# ckflow sets $SOURCE, $PREFIX, $CXX and $IS_CROSS. None of LoadGen's own scripts is run.
set -e
mkdir work lib
mv entry.cc work
cd work
# LoadGen logs the names of its files, which should not hold this machine's paths.
ln -s "$SOURCE" loadgen

{
  echo 'const char *mlperf_conf = R"MLPERF_CONF('
  cat loadgen/mlperf.conf
  echo ')MLPERF_CONF";'
} >mlperf_conf.h

if [ -f loadgen/generated/version_generated.cc ]; then
  cp loadgen/generated/version_generated.cc versions.cc
else
  text() { echo "const std::string &mlperf::Loadgen$1() { static const std::string text = \"$2\"; return text; }"; }
  {
    text Version "$version"
    for name in BuildDateLocal BuildDateUtc GitRevision GitCommitDate GitStatus GitLog; do text $name NA; done
    text Sha1OfFiles 'NA NA'
  } >versions.cc
fi

# As one file, the standard headers are compiled once.
for name in early_stopping issue_query_controller loadgen logging results test_settings_internal utils version; do
  echo "#include \"loadgen/$name.cc\""
done >all.cc
printf '#include "%s"\n' versions.cc entry.cc >>all.cc

# With a hidden C++ library of its own, it needs none on the target and cannot clash with a runtime's.
own_cxx=
if [ -n "$IS_CROSS" ] || [ -f "$("$CXX" -print-file-name=libstdc++.a)" ]; then
  own_cxx='-static-libstdc++ -static-libgcc'
fi
echo '{ global: ckflow_loadgen_test; local: *; };' >exports
"$CXX" -std=c++14 -O1 -w -pthread -fPIC -fvisibility=hidden -shared -s -I. all.cc $own_cxx \
  -Wl,--version-script=exports -o ../lib/libckflow_loadgen.so
cd ..
rm -rf work
