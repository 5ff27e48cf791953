# The application on each of the demo's web hosts. Its whole state is files in the host's folder:
#   settings  what the next release will be started with
#   release   the running version, and the settings that it was started with
#   previous  the release before it
#   drained   exists while the host is out of service
set -eu

health() {
    read -r version port <release
    case ${port#port=} in
        '' | *[!0-9]*) echo "$version is down ($port is not a number)"; return 1 ;;
        *) echo "$version is healthy" ;;
    esac
}

case $1 in
    status)
        [ -e drained ] && service=drained || service='in service'
        echo "$(health), $service, settings: $(cat settings)" ;;
    set) echo "$2" | tee settings ;;
    drain) touch drained; echo drained ;;
    undrain) rm -f drained; echo 'in service' ;;
    deploy)
        cp release previous
        echo "$2 $(cat settings)" >release
        sleep 1 # Slow enough to watch.
        echo "started $2" ;;
    revert) # Harmless if the deploy of that version did nothing.
        read -r version _ <release
        if [ "$version" = "$2" ] && [ -e previous ]; then mv previous release; fi
        health ;;
    restart)
        read -r version _ <release
        echo "$version $(cat settings)" >release
        health ;;
    health) health ;;
    *) echo "app.sh has no command $1" >&2; exit 2 ;;
esac
