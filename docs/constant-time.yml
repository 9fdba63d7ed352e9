name: constant-time
on: [push, pull_request]
permissions:
  contents: read

jobs:
  package:
    runs-on: ubuntu-latest
    container: rust:1-bookworm
    steps:
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.VESTIGIA_REPOSITORY }}
          ref: ${{ vars.VESTIGIA_COMMIT }}
      - run: scripts/build-deb --out package
      - uses: actions/upload-artifact@v4
        with: {name: package, path: package}

  shard:
    needs: package
    runs-on: ubuntu-latest
    container:
      image: debian:12
      # Docker's default filter may keep vestigia from turning address randomisation off.
      options: --security-opt seccomp=unconfined
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {name: package, path: package}
      - name: Install vestigia and the suite's compilers
        run: |
          apt-get update
          apt-get install -y ./package/*.deb gcc clang-16 gcc-aarch64-linux-gnu
      - name: Run the shard, and leave the verdict to the gate
        run: |
          vestigia suite --shard ${{ matrix.shard }}/${{ strategy.job-total }} \
            --format json -o shard-${{ matrix.shard }}.json || test -s shard-${{ matrix.shard }}.json
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}.json

  gate:
    needs: shard
    # A skipped job would count as a pass. A missing shard fails the merge instead.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      contents: read
      security-events: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: parts, merge-multiple: true}
      - name: Unpack vestigia, which needs neither QEMU nor valgrind to merge
        run: |
          dpkg-deb --extract parts/*.deb "$RUNNER_TEMP/vestigia"
          echo "$RUNNER_TEMP/vestigia/usr/bin" >>"$GITHUB_PATH"
      - name: Merge
        run: |
          vestigia merge parts/shard-*.json --format sarif -o report.sarif || true
          vestigia merge parts/shard-*.json --format html -o report.html || true
          vestigia merge parts/shard-*.json
      - if: ${{ !cancelled() && hashFiles('report.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v3
        with: {sarif_file: report.sarif, category: constant-time}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with: {name: report, path: report.html}
