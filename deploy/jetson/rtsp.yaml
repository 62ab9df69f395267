# A network camera that sends H.264, decoded in hardware. For H.265, write h265 in both places.
source: >-
  rtspsrc location=rtsp://CAMERA:554/stream protocols=tcp latency=100
  ! rtph264depay ! h264parse ! nvv4l2decoder ! nvvidconv ! video/x-raw,format=I420
out: /var/lib/crackwatch/surveys
separate_flights: true
backend: tensorrt
# mqtt: mqtt://GROUND:1883
# link: {username: DEVICE, password_file: mqtt-password, commands: true}
# mavlink: /dev/ttyTHS1,921600
# focal_35mm: 24
