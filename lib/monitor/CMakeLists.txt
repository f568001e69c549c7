rdmactl_library(tick.cpp updates.cpp record/coverage.cpp record/events.cpp record/record.cpp
  record/search.cpp record/slot_file.cpp record/viewer.cpp recorder/host_look.cpp
  recorder/link_events.cpp
  recorder/log_book.cpp recorder/port_reader.cpp recorder/recorder.cpp recorder/timeline.cpp recorder/tracker.cpp
  recorder/tracker_host.cpp recorder/users.cpp)
batch_by_folder()
