// Preloaded, it installs glog's failure handler.
#include <glog/logging.h>

__attribute__((constructor)) static void install()
{
    google::InstallFailureSignalHandler();
}
