<?xml version='1.0'?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<!-- Measured by rankscope calibrate, through Open MPI v4.1.4. -->
<platform version="4.1">
  <config>
    <prop id="smpi/lat-factor" value="0:0.1;65496:8.566;65552:4.491;131088:7.905;2097168:10.83"/>
    <prop id="smpi/bw-factor" value="0:0.09804;32:0.1672;48:0.2389;70:0.2914;80:0.321;92:0.3543;107:0.3902;124:0.4273;144:0.4663;168:0.5073;197:0.5491;231:0.5912;272:0.6329;320:0.6736;378:0.713;447:0.7502;528:0.7849;625:0.8171;740:0.8465;877:0.8731;1040:0.897;1234:0.9182;1464:0.9369;1738:0.9533;2064:0.9676;2451:0.98;2912:0.9906;3460:1"/>
    <prop id="smpi/os" value="0:3.356e-06:0;16:3.376e-06:0;32:3.404e-06:0;54:3.458e-06:0;64:3.452e-06:0;76:3.401e-06:0;91:3.34e-06:0;108:3.27e-06:0;128:3.235e-06:0;152:3.244e-06:0;181:3.254e-06:0;215:3.266e-06:0;256:3.322e-06:0;304:3.436e-06:0;362:3.574e-06:0;431:3.738e-06:0;512:3.909e-06:0;609:4.089e-06:0;724:4.305e-06:0;861:4.563e-06:0;1024:4.608e-06:0;1218:4.413e-06:0;1448:4.237e-06:0;1722:4.082e-06:0;2048:4.061e-06:0;2435:4.171e-06:0;2896:4.301e-06:0;3444:4.475e-06:0;9742:4.632e-06:0;11585:4.898e-06:0;13777:5.217e-06:0;16384:5.444e-06:0;19484:5.562e-06:0;23170:5.725e-06:0;27554:5.939e-06:0;32768:6.639e-06:0;38968:7.938e-06:0;46341:9.484e-06:0;55109:1.132e-05:0;65480:0:0"/>
    <prop id="smpi/ois" value="0:4.813e-06:0;16:4.921e-06:0;32:4.664e-06:0;54:4.893e-06:0;64:4.932e-06:0;76:4.863e-06:0;91:4.781e-06:0;108:4.687e-06:0;128:4.638e-06:0;152:4.649e-06:0;181:4.661e-06:0;215:4.676e-06:0;256:4.691e-06:0;304:4.707e-06:0;362:4.727e-06:0;431:4.753e-06:0;512:4.727e-06:0;609:4.636e-06:0;724:4.53e-06:0;861:4.563e-06:0;1024:4.608e-06:0;1218:5.168e-06:0;1448:5.523e-06:0;1722:5.693e-06:0;2048:5.788e-06:0;2435:5.786e-06:0;2896:5.784e-06:0;3444:5.776e-06:0;9742:5.926e-06:0;11585:6.056e-06:0;13777:6.211e-06:0;16384:6.372e-06:0;19484:6.54e-06:0;23170:6.739e-06:0;27554:6.976e-06:0;32768:6.639e-06:0;38968:7.938e-06:0;46341:9.484e-06:0;55109:1.132e-05:0;65480:5.654e-06:0"/>
    <prop id="smpi/or" value="0:1.739e-06:0;16:1.748e-06:0;32:1.772e-06:0;54:1.789e-06:0;64:1.787e-06:0;76:1.773e-06:0;91:1.755e-06:0;108:1.734e-06:0;128:1.731e-06:0;152:1.751e-06:0;181:1.775e-06:0;215:1.804e-06:0;256:1.842e-06:0;304:1.89e-06:0;362:1.946e-06:0;431:2.012e-06:0;512:2.08e-06:0;609:2.15e-06:0;724:2.232e-06:0;861:2.327e-06:0;1024:2.638e-06:0;1218:3.186e-06:0;1448:3.783e-06:0;1722:4.437e-06:0;2048:4.831e-06:0;2435:4.924e-06:0;2896:5.034e-06:0;3444:5.255e-06:0;9742:5.617e-06:0;11585:5.888e-06:0;13777:6.208e-06:0;16384:6.627e-06:0;19484:7.153e-06:0;23170:7.758e-06:0;27554:8.455e-06:0;32768:9.675e-06:0;38968:1.157e-05:0;46341:1.382e-05:0;55109:1.649e-05:0;65480:0:0"/>
    <prop id="smpi/async-small-thresh" value="65481"/>
    <prop id="smpi/send-is-detached-thresh" value="65481"/>
    <prop id="network/crosstraffic" value="0"/>
    <prop id="network/TCP-gamma" value="1e18"/>
    <prop id="smpi/host-speed" value="7.462e+09f"/>
  </config>
  <cluster id="machine" prefix="n" radical="0-1" suffix=""
           speed="7.462Gf" core="2"
           bw="47.67MBps" lat="2.827us" sharing_policy="SPLITDUPLEX"
           loopback_bw="10GBps" loopback_lat="0.3us"
           limiter_link="94.35MBps">
    <prop id="rankscope/format" value="1"/>
    <prop id="rankscope/slots" value="1"/>
    <prop id="rankscope/cfg/within-host/smpi/lat-factor" value="0:1"/>
    <prop id="rankscope/cfg/within-host/smpi/bw-factor" value="0:1"/>
    <prop id="rankscope/cfg/within-host/smpi/os" value="0:0:0"/>
    <prop id="rankscope/cfg/within-host/smpi/ois" value="0:0:0"/>
    <prop id="rankscope/cfg/within-host/smpi/or" value="0:0:0"/>
    <prop id="rankscope/cfg/within-host/smpi/async-small-thresh" value="65536"/>
    <prop id="rankscope/cfg/within-host/smpi/send-is-detached-thresh" value="65536"/>
    <prop id="rankscope/cfg/network/burst" value="59237"/>
    <prop id="rankscope/cfg/network/streams" value="yes"/>
    <prop id="rankscope/cfg/network/send-buffer" value="2097152"/>
    <prop id="rankscope/cfg/network/connect" value="0.000467"/>
    <prop id="rankscope/cfg/smpi/coll-selector" value="ompi"/>
  </cluster>
</platform>
