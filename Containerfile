# tools/build-image builds the two static binaries and makes them this file's context.
FROM scratch
COPY chsink chsink-operator /usr/bin/
ENV PATH=/usr/bin
USER 65532:65532
ENTRYPOINT ["chsink"]
