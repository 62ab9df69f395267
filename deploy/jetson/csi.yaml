# A CSI camera. The exposure limit, in nanoseconds, keeps motion blur down.
source: >-
  nvarguscamerasrc exposuretimerange="34000 2000000"
  ! video/x-raw(memory:NVMM),width=1920,height=1080,framerate=30/1
  ! nvvidconv ! video/x-raw,format=I420
out: /var/lib/crackwatch/surveys
separate_flights: true
backend: tensorrt
# mqtt: mqtt://GROUND:1883
# link: {username: DEVICE, password_file: mqtt-password, commands: true}
# mavlink: /dev/ttyTHS1,921600
# focal_35mm: 24
